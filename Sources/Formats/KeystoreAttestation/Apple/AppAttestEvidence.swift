import KeystoreCBOR
import KeystoreCryptography
import KeystorePOSIX
import KeystoreText
import KeystoreX509

/// What a server asks of App Attest evidence.
package struct ApplePolicy: Sendable {
    /// The key of Apple's App Attestation root.
    var root: PublicHalf = PublicHalf(
        .ec(
            bits: 384,
            point: [UInt8](
                hex:
                    "044531e198b5b4ec04da1502045704ed4f877272d76135b26116cfc88b615d0a000719ba69858dfe77caa3b839e020ddd656141404702831e"
                    + "43f70b88fd6c394b608ea2bd6ae61e9f598c12f46af52937266e57f14eb61fec530f7144f53812e35") ?? []))
    /// Each is a team's id, a dot and a bundle id.
    package var appIDs: [String] = []
    /// For development: waives the root, the dates and that an app is listed, and takes keys from Apple's development environment.
    package var isRelaxed: Bool = false

    package init() {}

    /// Whether the key's app is still listed. Of a key with no provenance, only its next assertion tells the app.
    package func checkStanding(of provenance: Provenance) throws(Refusal) {
        let hashes = try appIDs.map { id throws(Refusal) in try sha256(id.utf8).hex }
        try require(
            hashes.isEmpty ? isRelaxed : provenance[.app].allSatisfy(hashes.contains), .wrongApp,
            "the key belongs to an app that is not in ios_app_ids")
    }
}

/// An App Attest attestation. Reading it proves nothing; `verify` does.
package struct AppAttestEvidence: Sendable {
    private static let nonceID: ObjectID = [1, 2, 840, 113_635, 100, 8, 2]
    private static let production: [UInt8] = Array("appattest".utf8) + Array(repeating: 0, count: 7)
    private static let development: [UInt8] = Array("appattestdevelop".utf8)

    private let object: AttestationObject

    package init(decoding bytes: [UInt8]) throws(Refusal) {
        object = try AttestationObject(decoding: bytes, format: "apple-appattest")
    }

    package var clientKeyID: String { object.chain[0].keyID }
    package var key: PublicHalf? { object.chain[0].key }
    /// Apple's own name for the key, the hash of its point.
    package var appleKeyID: [UInt8] { object.credential.id }
    package var appIDHash: [UInt8] { object.data.relyingPartyHash }
    package var provenance: Provenance { Provenance([.app: [appIDHash.hex]]) }
    package var isDevelopment: Bool { object.credential.aaguid == Self.development }

    package func verify(challenge: [UInt8], under policy: ApplePolicy, at time: Int) throws(Refusal) {
        try require(object.chain.count == 2, .malformed, "x5c must hold the key's certificate and one intermediate")
        let leaf = object.chain[0]
        let intermediate = object.chain[1]
        try require(
            leaf.isSigned(by: intermediate.key), .badSignature, "the signature of the key's certificate is wrong")
        if !policy.isRelaxed {
            try require(
                intermediate.isAuthority && intermediate.isSigned(by: policy.root), .untrustedRoot,
                "the intermediate is not signed by Apple's App Attestation root" + Refusal.waiver)
            try leaf.checkDates(at: time, as: "the key's certificate")
            try intermediate.checkDates(at: time, as: "the intermediate")
        }
        let nonce = try reading("the certificate's nonce") {
            try leaf.value(of: Self.nonceID)?.children(atLeast: 1)[0].inner().octets()
        }
        try require(
            nonce == sha256(object.data.encoded + challenge), .wrongChallenge,
            "the evidence was made for another challenge, or its authData was changed")
        guard case .ec(256, let point) = leaf.key?.numbers, object.credential.key == leaf.key,
            try object.credential.id == sha256(point)
        else {
            throw Refusal(.unsuitableKey, "the credential is not the certified P-256 key")
        }
        try policy.checkStanding(of: provenance)
        try require(object.data.counter == 0, .counter, "the counter of a new key is not 0")
        try require(
            isDevelopment || object.credential.aaguid == Self.production, .malformed, "the AAGUID is not App Attest's")
        try require(
            !isDevelopment || policy.isRelaxed, .development,
            "the key is from Apple's development environment" + Refusal.waiver)
    }
}

/// A signature by an App Attest key.
package struct AppAttestAssertion: Sendable {
    private let signature: [UInt8]
    private let data: AuthenticatorData

    package init(decoding bytes: [UInt8]) throws(Refusal) {
        try EvidenceLimits.check(size: bytes.count)
        let object = try reading("the CBOR assertion") { try CBOR(decoding: bytes) }
        signature = try reading("the assertion's signature") { object["signature"]?.bytes }
        data = try reading("authenticatorData") {
            try object["authenticatorData"]?.bytes.map { try AuthenticatorData(decoding: $0, withCredential: false) }
        }
    }

    /// Returns the new counter, which the server must store before it accepts another assertion.
    package func verify(challenge: [UInt8], key: PublicHalf?, lastCounter: UInt32, under policy: ApplePolicy)
        throws(Refusal) -> UInt32
    {
        // The message is itself a hash, so it is hashed twice.
        try require(
            key?.isValid(signature: signature, for: sha256(data.encoded + challenge), hash: .sha256) == true,
            .badSignature,
            "the assertion is not this key's signature over this challenge")
        try policy.checkStanding(of: Provenance([.app: [data.relyingPartyHash.hex]]))
        try require(
            data.counter > lastCounter, .counter,
            "the assertion's counter, \(data.counter), did not rise above \(lastCounter)")
        return data.counter
    }
}
