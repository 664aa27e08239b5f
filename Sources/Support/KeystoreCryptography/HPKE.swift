import KeystorePOSIX
import SecretMemory

/// Hybrid public key encryption (RFC 9180) in base mode, one message at a time, with HKDF-SHA256.
///
/// Sealed bytes are the RFC's `enc` and then the ciphertext. Opening takes the Diffie-Hellman step as a function, so
/// that the private key can be in a TPM.
package struct HPKE: Sendable {
    package enum Cipher: UInt16, Sendable {
        case aes128GCM = 1
        case aes256GCM = 2
        case chaCha20Poly1305 = 3
    }

    private let curve: Curve
    private let cipher: Cipher
    private let info: [UInt8]

    package init(curve: Curve, cipher: Cipher, info: [UInt8]) {
        self.curve = curve
        self.cipher = cipher
        self.info = info
    }

    /// How much longer the sealed bytes are than the plaintext.
    package var overhead: Int { encapsulationSize + AEAD.tagSize }

    private var encapsulationSize: Int { curve == .p256 ? 65 : 32 }

    package func seal(
        _ plaintext: some ByteSource, to recipient: PublicKey, associatedData: [UInt8]
    ) throws(CryptographyError) -> [UInt8] {
        try seal(plaintext, to: recipient, associatedData: associatedData, ephemeral: PrivateKey(generatingOn: curve))
    }

    func seal(
        _ plaintext: some ByteSource, to recipient: PublicKey, associatedData: [UInt8], ephemeral: PrivateKey
    ) throws(CryptographyError) -> [UInt8] {
        let (aead, nonce) = try schedule(
            ephemeral.agree(with: recipient), sender: ephemeral.publicKey, recipient: recipient)
        return try ephemeral.publicKey.point + aead.seal(plaintext, nonce: nonce, associatedData: associatedData)
    }

    /// The sender's ephemeral key. It fails for bytes that no key could open.
    package func sender(of sealed: some ByteSource) throws(CryptographyError) -> PublicKey {
        guard sealed.count >= overhead else { throw .notAuthentic }
        do {
            return try PublicKey(curve: curve, point: sealed.withBytes { Array($0[..<encapsulationSize]) })
        } catch {
            throw error == .invalidKey ? .notAuthentic : error
        }
    }

    package func open(
        _ sealed: some ByteSource, recipient: PublicKey, associatedData: [UInt8],
        agree: (PublicKey) throws -> SecretBytes
    ) throws -> SecretBytes {
        let sender = try sender(of: sealed)
        let (aead, nonce) = try schedule(agree(sender), sender: sender, recipient: recipient)
        return try sealed.withBytes {
            try aead.open(
                UnsafeRawBufferPointer(rebasing: $0[encapsulationSize...]), nonce: nonce, associatedData: associatedData
            )
        }
    }

    package func open(_ sealed: some ByteSource, with key: PrivateKey, associatedData: [UInt8]) throws -> SecretBytes {
        try open(sealed, recipient: key.publicKey, associatedData: associatedData, agree: key.agree(with:))
    }

    /// Sections 4.1 and 5.1: from the Diffie-Hellman result to the key and the first nonce.
    private func schedule(
        _ agreed: SecretBytes, sender: PublicKey, recipient: PublicKey
    ) throws(CryptographyError) -> (AEAD, [UInt8]) {
        let kemID: [UInt8] = [0, curve == .p256 ? 0x10 : 0x20]
        let none: [UInt8] = []
        let kem = LabeledKDF(suite: Array("KEM".utf8) + kemID)
        let shared = try kem.expand(
            kem.extract("eae_prk", agreed, salt: none), "shared_secret", info: sender.point + recipient.point, count: 32
        )

        let kdf = LabeledKDF(suite: Array("HPKE".utf8) + kemID + [0, 1] + cipher.rawValue.bigEndianBytes)
        let context = try SecretBytes(
            joining: [0] as [UInt8], kdf.extract("psk_id_hash", none, salt: none),
            kdf.extract("info_hash", info, salt: none)
        ).disclosed
        let secret = try kdf.extract("secret", none, salt: shared)
        let key = try kdf.expand(secret, "key", info: context, count: cipher == .aes128GCM ? 16 : 32)
        let nonce = try kdf.expand(secret, "base_nonce", info: context, count: UInt16(AEAD.nonceSize))
        return (try cipher == .chaCha20Poly1305 ? AEAD(chaCha20Poly1305: key) : AEAD(aesGCM: key), nonce.disclosed)
    }
}

/// LabeledExtract and LabeledExpand, from section 4.
private struct LabeledKDF {
    let suite: [UInt8]

    func extract(
        _ label: String, _ material: some ByteSource, salt: some ByteSource
    ) throws(CryptographyError) -> SecretBytes {
        try HKDF.extract(SecretBytes(joining: prefix(label), material), salt: salt)
    }

    func expand(_ key: SecretBytes, _ label: String, info: [UInt8], count: UInt16) throws(CryptographyError)
        -> SecretBytes
    {
        try HKDF.expand(key, info: count.bigEndianBytes + prefix(label) + info, count: Int(count))
    }

    private func prefix(_ label: String) -> [UInt8] { Array("HPKE-v1".utf8) + suite + Array(label.utf8) }
}
