internal import CKeystoreOpenSSL
import KeystorePOSIX
import SecretMemory

/// The public key of a pair of one of the kinds that a keystore holds.
package struct PublicHalf: Hashable, Sendable {
    package enum Kind: String, CaseIterable, Sendable {
        case p256, p384, rsa2048, rsa3072, ed25519

        /// The bytes in a coordinate or in the modulus.
        package var size: Int {
            switch self {
            case .p256, .ed25519: 32
            case .p384: 48
            case .rsa2048: 256
            case .rsa3072: 384
            }
        }

        package var isRSA: Bool { self == .rsa2048 || self == .rsa3072 }
    }

    package enum Numbers: Hashable, Sendable {
        /// Big-endian, without leading zeros.
        case rsa(modulus: [UInt8], exponent: [UInt8])
        /// 0x04 and both coordinates.
        case curve(point: [UInt8])
        case edwards(point: [UInt8])
    }

    private static let edwardsHeader: [UInt8] = [
        0x30, 0x2A, 0x30, 0x05, 0x06, 0x03, 0x2B, 0x65, 0x70, 0x03, 0x21, 0x00,
    ]

    package let kind: Kind
    package let numbers: Numbers

    /// Nil for another size or curve.
    package init?(_ key: SubjectKey) {
        switch key {
        case .rsa(let modulus, let exponent):
            guard let kind: Kind = Kind.allCases.first(where: { $0.isRSA && $0.size == modulus.count }),
                modulus[0] >= 0x80, exponent.count <= 4
            else { return nil }
            (self.kind, numbers) = (kind, .rsa(modulus: modulus, exponent: exponent))
        case .ec(let bits, let point):
            guard let kind: Kind = [256: .p256, 384: .p384][bits], point.count == 1 + 2 * kind.size, point[0] == 4
            else { return nil }
            (self.kind, numbers) = (kind, .curve(point: point))
        }
    }

    /// Reads a SubjectPublicKeyInfo. Nil if it is malformed or of another kind. OpenSSL is not involved.
    package init?(der: [UInt8]) {
        if der.starts(with: Self.edwardsHeader), der.count == Self.edwardsHeader.count + Kind.ed25519.size {
            self.init(edwards: Array(der[Self.edwardsHeader.count...]))
        } else {
            guard let key: SubjectKey = try? SubjectKey(ASN1(der)) else { return nil }
            self.init(key)
        }
    }

    private init(edwards point: [UInt8]) { (kind, numbers) = (.ed25519, .edwards(point: point)) }

    /// Nil for Ed25519.
    private var subjectKey: SubjectKey? {
        switch numbers {
        case .rsa(let modulus, let exponent): .rsa(modulus: modulus, exponent: exponent)
        case .curve(let point): .ec(bits: kind.size * 8, point: point)
        case .edwards: nil
        }
    }

    /// The SubjectPublicKeyInfo.
    package var der: [UInt8] {
        if case .edwards(let point) = numbers { Self.edwardsHeader + point } else { subjectKey?.der ?? [] }
    }

    /// An ECDSA signature is DER.
    package func isValid(signature: [UInt8], for signable: Signable) throws(CryptographyError) -> Bool {
        let key: Handle = try Handle(publicKeyInfo: der)
        defer { ERR_clear_error() }
        switch signable {
        case .digest(let digest, let hash, let padding):
            return try key.makeOperation().use { context throws(CryptographyError) in
                try check(EVP_PKEY_verify_init(context))
                if kind.isRSA { try padding.choose(with: hash, in: context) }
                return EVP_PKEY_verify(context, signature, signature.count, digest, digest.count) == 1
            }
        case .message(let message):
            return try Handle(EVP_MD_CTX_new(), free: EVP_MD_CTX_free).use { context throws(CryptographyError) in
                try check(key.use { EVP_DigestVerifyInit(context, nil, nil, nil, $0) })
                return message.withBytes { EVP_DigestVerify(context, signature, signature.count, $0.start, $0.count) }
                    == 1
            }
        }
    }
}
