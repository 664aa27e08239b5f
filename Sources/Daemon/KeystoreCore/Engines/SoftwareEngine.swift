import KeystoreAPI
import KeystoreCryptography
import SecretMemory

/// Keys that OpenSSL uses in the daemon's memory, on the caller's own thread.
struct SoftwareEngine: Engine {
    /// How a type's secret is kept.
    private enum Form {
        /// A P-256 key's scalar opens many times faster than PKCS#8.
        case scalar
        case pkcs8(PublicHalf.Kind)
        /// `aes256` derives a key for each message, so to an engine it is an HMAC key too.
        case hmacKey

        init(_ type: KeyType) {
            self =
                switch type {
                case .p256: .scalar
                case .p384: .pkcs8(.p384)
                case .rsa2048: .pkcs8(.rsa2048)
                case .rsa3072: .pkcs8(.rsa3072)
                case .rsa4096: .pkcs8(.rsa4096)
                case .ed25519: .pkcs8(.ed25519)
                case .aes256, .hmacSha256: .hmacKey
                }
        }
    }

    func obstacle(to _: KeyTemplate) -> String? { nil }

    func generate(_ template: KeyTemplate, _ requester: Requester) throws -> KeyMaterial {
        switch Form(template.type) {
        case .scalar: try adopt(KeyPair(generating: .p256), as: template, requester)
        case .pkcs8(let kind): try adopt(KeyPair(generating: kind), as: template, requester)
        case .hmacKey: KeyMaterial(secret: try Random.secret(32), publicKey: nil)
        }
    }

    func adopt(_ pair: KeyPair, as template: KeyTemplate, _: Requester) throws -> KeyMaterial {
        switch Form(template.type) {
        case .scalar: try KeyMaterial(secret: pair.secretNumber(), publicKey: pair.publicHalf.der)
        case .pkcs8: try KeyMaterial(secret: pair.pkcs8(), publicKey: pair.publicHalf.der)
        case .hmacKey: throw CryptographyError.invalidKey
        }
    }

    /// Whether `material` is a sound key of this type, whose halves belong together.
    func isSound(_ material: KeyMaterial, as type: KeyType) throws -> Bool {
        switch Form(type) {
        case .scalar:
            let publicKey = try PublicKey(der: material.publicKey ?? [])
            guard material.secret.count == 32, publicKey.curve == .p256, publicKey.der == material.publicKey else {
                return false
            }
            let digest = try Random.bytes(32)
            let signature = try PrivateKey(scalar: material.secret, publicKey: publicKey).sign(digest: digest)
            return try publicKey.isValid(signature: signature, forDigest: digest)
        case .pkcs8(let kind):
            guard material.secret.count <= Limits.privateKey, let pair = try KeyPair(pkcs8: material.secret),
                pair.kind == kind, pair.publicHalf.der == material.publicKey
            else { return false }
            try pair.checkSoundness()
            return true
        case .hmacKey: return material.secret.count == 32 && material.publicKey == nil
        }
    }

    func open(_ material: KeyMaterial, as template: KeyTemplate, _: Permit) throws -> any OpenKey {
        switch Form(template.type) {
        case .scalar:
            return try SoftwareKey.p256(
                ECDSASigner(PrivateKey(scalar: material.secret, publicKey: PublicKey(der: material.publicKey ?? []))))
        case .pkcs8:
            guard let pair = try KeyPair(pkcs8: material.secret) else { throw CryptographyError.invalidKey }
            return SoftwareKey.pair(pair)
        case .hmacKey: return SoftwareKey.symmetric(material.secret)
        }
    }
}

private enum SoftwareKey: OpenKey {
    case p256(ECDSASigner)
    case pair(KeyPair)
    case symmetric(SecretBytes)

    func sign(_ signable: Signable, _: Requester) throws -> [UInt8] {
        switch (self, signable) {
        case (.p256(let signer), .digest(let digest, _, _)): try signer.sign(digest: digest)
        case (.pair(let pair), _): try pair.sign(signable)
        case (.p256, .message), (.symmetric, _): throw CryptographyError.invalidKey
        }
    }

    func authenticate(_ message: SecretBytes, _: Requester) throws -> SecretBytes {
        guard case .symmetric(let key) = self else { throw CryptographyError.invalidKey }
        return try HMAC.authenticate(message, key: key)
    }

    func agree(with peer: PublicKey, _: Requester) throws -> SecretBytes {
        guard case .p256(let signer) = self else { throw CryptographyError.invalidKey }
        return try signer.key.agree(with: peer)
    }

    func decrypt(_ ciphertext: [UInt8], hash: HashFunction, _: Requester) throws -> SecretBytes {
        guard case .pair(let pair) = self else { throw CryptographyError.invalidKey }
        guard let plaintext = try pair.decrypt(ciphertext, hash: hash) else { throw KeystoreError.unsealFailed }
        return plaintext
    }
}
