import KeystoreCryptography
import KeystorePOSIX
import SecretMemory

/// A secret that a TPM releases only if it holds both an endorsement key and an object of a certain Name.
package struct Credential: Sendable {
    /// The content of TPM2B_ID_OBJECT.
    package let blob: [UInt8]
    /// The content of TPM2B_ENCRYPTED_SECRET.
    package let encryptedSeed: [UInt8]

    package init(blob: [UInt8], encryptedSeed: [UInt8]) {
        self.blob = blob
        self.encryptedSeed = encryptedSeed
    }

    /// TPM2_MakeCredential, without a TPM (TPM 2.0 Library, part 1, "Credential Protection").
    package init(of secret: SecretBytes, for object: PublicArea, to endorsementKey: PublicArea) throws {
        guard let hash = endorsementKey.nameAlgorithm.hashFunction, let key = endorsementKey.key,
            let cipherBits = [Scheme.aes128CFB, .aes256CFB].first(where: { $0 == endorsementKey.cipher })?.details.first
        else { throw MalformedStructure() }
        let label = Array("IDENTITY\0".utf8)
        let one = UInt32(1).bigEndianBytes
        let seed: SecretBytes
        if case .ecc(_, _, _, _, let theirX, _) = endorsementKey.body {
            let (point, shared) = try key.agreeEphemerally()
            let x = Array(point.dropFirst().prefix(shared.count))
            let y = Array(point.suffix(shared.count))
            // KDFe, of one block.
            seed = SecretBytes(copying: try hash.hash(SecretBytes(joining: one, shared, label + x + theirX)))
            encryptedSeed = x.sized + y.sized
        } else {
            seed = try Random.secret(hash.size)
            encryptedSeed = try key.encrypt(seed, label: label, hash: hash)
        }
        // KDFa, of one block.
        func derive(_ purpose: String, _ context: [UInt8], bytes: Int) throws -> SecretBytes {
            let input = one + Array(purpose.utf8) + [0] + context + UInt32(bytes * 8).bigEndianBytes
            return try HMAC.authenticate(input, key: seed, hash: hash).slice(0..<bytes)
        }
        let name = try object.name()
        let encrypted = try AESCFB.encrypt(
            SecretBytes(joining: UInt16(clamping: secret.count).bigEndianBytes, secret),
            key: derive("STORAGE", name, bytes: Int(cipherBits) / 8))
        let tag = try HMAC.authenticate(
            encrypted + name, key: derive("INTEGRITY", [], bytes: hash.size), hash: hash)
        blob = tag.disclosed.sized + encrypted
    }
}
