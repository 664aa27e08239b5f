import KeystoreAPI
import KeystoreCryptography
import KeystorePOSIX
import SecretMemory

/// Sealing, written once above the engines. The byte formats are in docs/formats.md.
enum Sealing {
    private static let symmetricFormat: UInt8 = 1
    private static let publicKeyFormat: UInt8 = 2
    private static let saltSize: Int = 32
    private static let label: [UInt8] = Array("keystored/seal/v1".utf8)
    private static let hpke: HPKE = HPKE(curve: .p256, cipher: .aes256GCM, info: label)
    /// Each message has a key of its own, so the nonce need not vary.
    private static let nonce: [UInt8] = Array(repeating: 0, count: AEAD.nonceSize)

    /// The most that sealing adds to a plaintext.
    static let maxOverhead: Int = 1 + hpke.overhead

    static func seal(_ plaintext: SecretBytes, to publicKey: [UInt8], context: [UInt8]) throws -> [UInt8] {
        try [publicKeyFormat] + hpke.seal(plaintext, to: PublicKey(der: publicKey), associatedData: context)
    }

    static func prepareToSeal(_ plaintext: SecretBytes, context: [UInt8]) throws -> KeyWork<[UInt8]> {
        let salt = try Random.bytes(saltSize)
        return { key, requester in
            try [symmetricFormat] + salt
                + cipher(key, salt, requester).seal(plaintext, nonce: nonce, associatedData: context)
        }
    }

    /// Refuses at once what no key could open.
    static func prepareToUnseal(_ sealed: SecretBytes, context: [UInt8], for facts: KeyFacts) throws -> KeyWork<
        SecretBytes
    > {
        let format = sealed.withBytes { $0.first }
        let body = sealed.slice(min(1, sealed.count)..<sealed.count)
        if let publicKey = facts.publicKey {
            guard format == publicKeyFormat else { throw KeystoreError.unsealFailed }
            _ = try unsealing { try hpke.sender(of: body) }
            let recipient = try PublicKey(der: publicKey)
            return { key, requester in
                try unsealing {
                    try hpke.open(body, recipient: recipient, associatedData: context) {
                        try key.agree(with: $0, requester)
                    }
                }
            }
        }
        guard format == symmetricFormat, body.count >= saltSize + AEAD.tagSize else {
            throw KeystoreError.unsealFailed
        }
        return { key, requester in
            try unsealing {
                try cipher(key, body.slice(0..<saltSize), requester)
                    .open(body.slice(saltSize..<body.count), nonce: nonce, associatedData: context)
            }
        }
    }

    private static func cipher(_ key: any OpenKey, _ salt: some ByteSource, _ requester: Requester) throws -> AEAD {
        try AEAD(aesGCM: key.authenticate(SecretBytes(joining: label, salt), requester))
    }

    private static func unsealing<Result>(_ body: () throws -> Result) throws -> Result {
        do {
            return try body()
        } catch CryptographyError.notAuthentic {
            throw KeystoreError.unsealFailed
        }
    }
}
