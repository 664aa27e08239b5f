import CommandKit
import KeystoreAPI
import KeystoreCryptography
import KeystoreJSON
import KeystorePEM
import KeystorePOSIX
import KeystoreText
import SecretMemory

extension PublicHalf {
    /// The public half of a key, if it has one that can be relied on.
    init(of key: Key) throws {
        guard !key.invalidated else {
            throw Failure(
                cause: "the key '\(key.alias)' is invalidated, so its public key is not relied on",
                nextStep: "Use a copy of the public key that was exported earlier.", status: .refused)
        }
        guard let der = key.publicKey else {
            throw Failure(
                cause: "'\(key.alias)' has no public key, because \(key.algorithm) is symmetric",
                nextStep: "Create a p256 key if others must verify or seal.")
        }
        guard let half = PublicHalf(der: der), half.kind != nil else {
            throw Failure(
                cause: "this keystorectl cannot read a public key of the kind \(key.algorithm)",
                nextStep: "Use the keystorectl that came with the daemon.")
        }
        self = half
    }

    var pem: String { PEM.text("PUBLIC KEY", der) }

    /// RFC 7518 and RFC 8037.
    var jwk: JSON {
        switch numbers {
        case .rsa(let modulus, let exponent):
            JSON(["kty": "RSA", "n": Self.base64URL(modulus), "e": Self.base64URL(exponent)])
        case .ec(let bits, let point):
            JSON([
                "kty": "EC", "crv": "P-\(bits)", "x": Self.base64URL(Array(point[1...bits / 8])),
                "y": Self.base64URL(point.suffix(bits / 8)),
            ])
        case .edwards(let point): JSON(["kty": "OKP", "crv": "Ed25519", "x": Self.base64URL(point)])
        }
    }

    private static func base64URL(_ bytes: [UInt8]) -> String {
        String(decoding: Base64URL.encode(bytes).disclosed, as: UTF8.self)
    }
}
