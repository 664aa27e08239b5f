import Cryptography
import KeystoreAPI
import SecretMemory

/// Keys that OpenSSL uses in the daemon's memory, on the caller's own thread.
struct SoftwareEngine: Engine {
    let algorithms: [Algorithm] = [.p256, .aes256, .hmacSha256]

    func generate(_ kind: KeyKind, _: Turn) throws -> KeyMaterial {
        if kind.isSymmetric { return KeyMaterial(secret: try Random.secret(32), publicKey: nil) }
        let key: PrivateKey = try PrivateKey(generatingOn: .p256)
        return KeyMaterial(secret: try key.scalar(), publicKey: key.publicKey.der)
    }

    func open(_ material: KeyMaterial, as kind: KeyKind) throws -> any OpenKey {
        if kind.isSymmetric { return SoftwareKey.symmetric(material.secret) }
        return try SoftwareKey.curve(
            PrivateKey(scalar: material.secret, publicKey: PublicKey(der: material.publicKey ?? [])))
    }
}

private enum SoftwareKey: OpenKey {
    case curve(PrivateKey)
    case symmetric(SecretBytes)

    func sign(digest: [UInt8], _: Turn) throws -> [UInt8] {
        guard case .curve(let key) = self else { throw CryptographyError.invalidKey }
        return try key.sign(digest: digest)
    }

    func authenticate(_ message: SecretBytes, _: Turn) throws -> SecretBytes {
        guard case .symmetric(let key) = self else { throw CryptographyError.invalidKey }
        return try HMAC.authenticate(message, key: key)
    }

    func agree(with peer: PublicKey, _: Turn) throws -> SecretBytes {
        guard case .curve(let key) = self else { throw CryptographyError.invalidKey }
        return try key.agree(with: peer)
    }
}
