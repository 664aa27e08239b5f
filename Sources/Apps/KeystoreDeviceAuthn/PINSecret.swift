import KeystoreCryptography
import KeystoreJSON
import KeystorePOSIX
import SecretMemory

/// The 32 bytes that a PIN opens. The server draws them, and only it can tell whether a device has the right ones.
package struct PINSecret: Sendable {
    static let size: Int = 32
    /// The entry of `continue_with` that carries a `SealedPINSecret` as its `data`.
    package static let action: String = "show_pin_entry_ui"

    private static let transport: HPKE = HPKE(
        curve: .x25519, cipher: .aes128GCM, info: Array("ory/deviceauthn/pin-secret/v1".utf8))

    package let bytes: SecretBytes

    package init() throws(CryptographyError) { bytes = try Random.secret(Self.size) }

    package init(bytes: SecretBytes) throws(CryptographyError) {
        guard bytes.count == Self.size else { throw .invalidKey }
        self.bytes = bytes
    }

    package init(opening sealed: SealedPINSecret, with transportKey: PrivateKey, for key: KeyID) throws {
        try self.init(
            bytes: Self.transport.open(sealed.enc + sealed.ciphertext, with: transportKey, associatedData: key.ascii))
    }

    package func sealed(to transportKey: PublicKey, for key: KeyID) throws(CryptographyError) -> SealedPINSecret {
        let sealed = try Self.transport.seal(bytes, to: transportKey, associatedData: key.ascii)
        let split = transportKey.point.count
        return SealedPINSecret(enc: Array(sealed[..<split]), ciphertext: Array(sealed[split...]))
    }

    /// With the sealed blob of a device, a proof would let guesses be tested, so it is a secret too.
    package func proof(for key: KeyID, nonce: Nonce) throws(CryptographyError) -> SecretBytes {
        try HMAC.authenticate(Array("ory/deviceauthn/pin-proof/v1".utf8) + key.ascii + nonce.bytes, key: bytes)
    }
}

/// A PIN secret on its way to the device.
package struct SealedPINSecret: Sendable {
    package let enc: [UInt8]
    package let ciphertext: [UInt8]

    package init(enc: [UInt8], ciphertext: [UInt8]) {
        self.enc = enc
        self.ciphertext = ciphertext
    }
}

extension SealedPINSecret: JSONObject, JSONEncodable {
    package init(from fields: inout Fields) throws(JSONError) {
        enc = try fields.required("enc", as: Bytes.self).array
        ciphertext = try fields.required("ciphertext", as: Bytes.self).array
    }

    package var json: JSON { JSON(["enc": Bytes(enc), "ciphertext": Bytes(ciphertext)]) }
}
