import KeystoreAPI
import KeystoreCryptography
import SecretMemory

/// Keys that OpenSSL uses in the daemon's memory, on the caller's own thread.
struct SoftwareEngine: Engine {
    let algorithms: [Algorithm] = Algorithm.allCases

    func generate(_ kind: KeyKind, _ turn: Turn) throws -> KeyMaterial {
        guard let pair: PublicHalf.Kind = kind.pair else {
            return KeyMaterial(secret: try Random.secret(32), publicKey: nil)
        }
        return try adopt(KeyPair(generating: pair), as: kind, turn)
    }

    /// A P-256 key is kept as its scalar, which opens many times faster than PKCS#8.
    func adopt(_ pair: KeyPair, as kind: KeyKind, _: Turn) throws -> KeyMaterial {
        try KeyMaterial(secret: kind.pair == .p256 ? pair.secretNumber() : pair.pkcs8(), publicKey: pair.publicHalf.der)
    }

    func open(_ material: KeyMaterial, as kind: KeyKind) throws -> any OpenKey {
        switch kind.pair {
        case nil: return SoftwareKey.symmetric(material.secret)
        case .p256:
            return try SoftwareKey.p256(
                ECDSASigner(PrivateKey(scalar: material.secret, publicKey: PublicKey(der: material.publicKey ?? []))))
        default:
            guard let pair: KeyPair = try KeyPair(pkcs8: material.secret) else { throw CryptographyError.invalidKey }
            return SoftwareKey.pair(pair)
        }
    }
}

private enum SoftwareKey: OpenKey {
    case p256(ECDSASigner)
    case pair(KeyPair)
    case symmetric(SecretBytes)

    func sign(_ signable: Signable, _: Turn) throws -> [UInt8] {
        switch (self, signable) {
        case (.p256(let signer), .digest(let digest, _, _)): try signer.sign(digest: digest)
        case (.pair(let pair), _): try pair.sign(signable)
        default: throw CryptographyError.invalidKey
        }
    }

    func authenticate(_ message: SecretBytes, _: Turn) throws -> SecretBytes {
        guard case .symmetric(let key) = self else { throw CryptographyError.invalidKey }
        return try HMAC.authenticate(message, key: key)
    }

    func agree(with peer: PublicKey, _: Turn) throws -> SecretBytes {
        guard case .p256(let signer) = self else { throw CryptographyError.invalidKey }
        return try signer.key.agree(with: peer)
    }
}
