import KeystoreCryptography
import KeystorePOSIX

/// TPMT_PUBLIC: what a TPM object is, and its public part. With an empty public part it is a template.
package struct PublicArea: Equatable, Sendable {
    /// TPMA_OBJECT.
    package struct Attributes: OptionSet, Sendable {
        package static let fixedTPM: Attributes = Attributes(rawValue: 1 << 1)
        package static let fixedParent: Attributes = Attributes(rawValue: 1 << 4)
        package static let sensitiveDataOrigin: Attributes = Attributes(rawValue: 1 << 5)
        package static let userWithAuth: Attributes = Attributes(rawValue: 1 << 6)
        package static let adminWithPolicy: Attributes = Attributes(rawValue: 1 << 7)
        package static let noDA: Attributes = Attributes(rawValue: 1 << 10)
        package static let restricted: Attributes = Attributes(rawValue: 1 << 16)
        package static let decrypt: Attributes = Attributes(rawValue: 1 << 17)
        package static let sign: Attributes = Attributes(rawValue: 1 << 18)

        package let rawValue: UInt32

        package init(rawValue: UInt32) { self.rawValue = rawValue }
    }

    package enum Body: Equatable, Sendable {
        case rsa(cipher: Scheme, scheme: Scheme, bits: UInt16, exponent: UInt32, modulus: [UInt8])
        case ecc(cipher: Scheme, scheme: Scheme, curve: UInt16, kdf: Scheme, x: [UInt8], y: [UInt8])
        case keyedHash(scheme: Scheme, digest: [UInt8])

        package static func p256(cipher: Scheme = .null, scheme: Scheme = .null, x: [UInt8] = [], y: [UInt8] = [])
            -> Body
        {
            .ecc(cipher: cipher, scheme: scheme, curve: PublicArea.curveP256, kdf: .null, x: x, y: y)
        }
    }

    package static let curveP256: UInt16 = 3
    package static let curveP384: UInt16 = 4

    package var nameAlgorithm: TPMAlgorithm
    package var attributes: Attributes
    package var authPolicy: [UInt8]
    package var body: Body

    package init(_ body: Body, _ attributes: Attributes, authPolicy: [UInt8] = []) {
        self.nameAlgorithm = .sha256
        self.attributes = attributes
        self.authPolicy = authPolicy
        self.body = body
    }

    package init(decoding bytes: [UInt8]) throws(MalformedStructure) {
        var reader = TPMReader(bytes)
        let type = TPMAlgorithm(rawValue: try reader.number())
        nameAlgorithm = TPMAlgorithm(rawValue: try reader.number())
        attributes = Attributes(rawValue: try reader.number())
        authPolicy = try reader.sized()
        switch type {
        case .rsa:
            body = try .rsa(
                cipher: Scheme(from: &reader, isCipher: true), scheme: Scheme(from: &reader), bits: reader.number(),
                exponent: reader.number(), modulus: reader.sized())
        case .ecc:
            body = try .ecc(
                cipher: Scheme(from: &reader, isCipher: true), scheme: Scheme(from: &reader), curve: reader.number(),
                kdf: Scheme(from: &reader), x: reader.sized(), y: reader.sized())
        case .keyedHash: body = try .keyedHash(scheme: Scheme(from: &reader), digest: reader.sized())
        default: throw MalformedStructure()
        }
        try reader.finish()
    }

    package var encoded: [UInt8] {
        let (type, rest): (TPMAlgorithm, [[UInt8]]) =
            switch body {
            case .rsa(let cipher, let scheme, let bits, let exponent, let modulus):
                (.rsa, [cipher.encoded, scheme.encoded, bits.bigEndianBytes, exponent.bigEndianBytes, modulus.sized])
            case .ecc(let cipher, let scheme, let curve, let kdf, let x, let y):
                (.ecc, [cipher.encoded, scheme.encoded, curve.bigEndianBytes, kdf.encoded, x.sized, y.sized])
            case .keyedHash(let scheme, let digest): (.keyedHash, [scheme.encoded, digest.sized])
            }
        let head = [
            type.encoded, nameAlgorithm.encoded, attributes.rawValue.bigEndianBytes, authPolicy.sized,
        ]
        return Array((head + rest).joined())
    }

    /// The same object with an empty public part.
    package var template: PublicArea {
        var template = self
        template.body =
            switch body {
            case .rsa(let cipher, let scheme, let bits, let exponent, _):
                .rsa(cipher: cipher, scheme: scheme, bits: bits, exponent: exponent, modulus: [])
            case .ecc(let cipher, let scheme, let curve, let kdf, _, _):
                .ecc(cipher: cipher, scheme: scheme, curve: curve, kdf: kdf, x: [], y: [])
            case .keyedHash(let scheme, _): .keyedHash(scheme: scheme, digest: [])
            }
        return template
    }
}
