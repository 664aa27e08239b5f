import KeystoreCryptography
import KeystoreJSON
import KeystorePOSIX
import KeystoreText
import SecretMemory

/// What a flow asks a device to sign. It is good for one submission.
package struct Nonce: Sendable {
    /// The hidden node that carries it.
    package static let nodeName: String = "deviceauthn_nonce"
    private static let size: Int = 32

    package let bytes: [UInt8]

    package init() throws(CryptographyError) { bytes = try Random.bytes(Self.size) }

    package init?(bytes: [UInt8]) {
        guard bytes.count == Self.size else { return nil }
        self.bytes = bytes
    }

    package init?(nodeValue: String) {
        guard let text = Base64.decode(Array(nodeValue.utf8)),
            let member = try? JSON(parsing: text, maxValues: 16)["nonce"],
            let bytes = try? Bytes(json: member, .ignoreUnknown)
        else { return nil }
        self.init(bytes: bytes.array)
    }

    package var nodeValue: String { Base64.string(JSON(["nonce": Bytes(bytes)]).serialized()) }

    /// The challenge of an enrolment. For a PIN key it covers the transport key, so that nobody can swap that.
    package func attestationChallenge(transportKey: PublicKey?) throws(CryptographyError) -> [UInt8] {
        guard let transportKey else { return bytes }
        return try HashFunction.sha256.hash(bytes + transportKey.point)
    }

    /// What the device key signs to get a new PIN secret.
    package func rotationMessage(transportKey: PublicKey) -> [UInt8] { bytes + transportKey.point }
}
