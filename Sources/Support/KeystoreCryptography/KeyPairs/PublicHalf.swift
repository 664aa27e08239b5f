/// A public key as its numbers: a keystore's own, or one from a certificate, a TPM or an SSH server. Reading and
/// writing it does not involve OpenSSL, which checks the numbers when they are used.
package struct PublicHalf: Hashable, Sendable, CustomStringConvertible {
    /// The sizes and curves that a keystore holds.
    package enum Kind: String, CaseIterable, Sendable {
        case p256, p384, rsa2048, rsa3072, rsa4096, ed25519

        /// The bytes in a coordinate or in the modulus.
        package var size: Int {
            switch self {
            case .p256, .ed25519: 32
            case .p384: 48
            case .rsa2048: 256
            case .rsa3072: 384
            case .rsa4096: 512
            }
        }

        package var isRSA: Bool { self == .rsa2048 || self == .rsa3072 || self == .rsa4096 }

        /// What an RSA key has room for in PSS.
        package func longestSalt(with hash: HashFunction) -> Int { size - hash.size - 2 }
    }

    package enum Numbers: Hashable, Sendable {
        /// Big-endian, without leading zeros.
        case rsa(modulus: [UInt8], exponent: [UInt8])
        /// On a NIST curve. The usual form of a point is 0x04 and both coordinates.
        case ec(bits: Int, point: [UInt8])
        case edwards(point: [UInt8])
    }

    static let rsaID: ObjectID = [1, 2, 840, 113_549, 1, 1, 1]
    /// What the certificates of older TPMs call an RSA key.
    private static let oaepID: ObjectID = [1, 2, 840, 113_549, 1, 1, 7]
    static let ecID: ObjectID = [1, 2, 840, 10_045, 2, 1]
    static let edwardsID: ObjectID = [1, 3, 101, 112]
    private static let curves: [Int: ObjectID] = [
        224: [1, 3, 132, 0, 33], 256: [1, 2, 840, 10_045, 3, 1, 7], 384: [1, 3, 132, 0, 34], 521: [1, 3, 132, 0, 35],
    ]

    package let numbers: Numbers

    package init(_ numbers: Numbers) { self.numbers = numbers }

    /// Reads a SubjectPublicKeyInfo. Nil for another algorithm or curve.
    package init?(info: ASN1) throws(MalformedASN1) {
        let parts = try info.children(atLeast: 2)
        let algorithm = try parts[0].children(atLeast: 1)
        switch try algorithm[0].identifier() {
        case Self.rsaID, Self.oaepID:
            let integers = try ASN1(parts[1].bits()).children(atLeast: 2)
            numbers = try .rsa(modulus: integers[0].magnitude(), exponent: integers[1].magnitude())
        case Self.ecID:
            let named = try? algorithm.last?.identifier()
            guard let bits = Self.curves.first(where: { $0.value == named })?.key else { return nil }
            numbers = .ec(bits: bits, point: try parts[1].bits())
        case Self.edwardsID:
            numbers = .edwards(point: Array(info.encoded.suffix(Kind.ed25519.size)))
            guard info.encoded.elementsEqual(der) else { return nil }
        default: return nil
        }
    }

    /// Nil also if the SubjectPublicKeyInfo is malformed.
    package init?(der: [UInt8]) {
        guard let key = try? PublicHalf(info: ASN1(der)) else { return nil }
        self = key
    }

    /// Nil for a key that no keystore holds: one of another size or curve, or with a point in another form.
    package var kind: Kind? {
        switch numbers {
        case .rsa(_, let exponent): exponent.count <= 4 ? [2048: .rsa2048, 3072: .rsa3072, 4096: .rsa4096][bits] : nil
        case .ec(_, let point): point.first == 4 && point.count == 1 + bits / 4 ? [256: .p256, 384: .p384][bits] : nil
        case .edwards(let point): point.count == Kind.ed25519.size ? .ed25519 : nil
        }
    }

    /// The size of the modulus or of the curve.
    package var bits: Int {
        switch numbers {
        case .rsa(let modulus, _): modulus.count * 8 - (modulus.first?.leadingZeroBitCount ?? 0)
        case .ec(let bits, _): bits
        case .edwards: Kind.ed25519.size * 8
        }
    }

    package var isRSA: Bool {
        if case .rsa = numbers { true } else { false }
    }

    /// The SubjectPublicKeyInfo.
    package var der: [UInt8] {
        func info(_ id: ObjectID, _ parameters: [UInt8], key: [UInt8]) -> [UInt8] {
            DER.sequence([DER.sequence([DER.identifier(id), parameters]), DER.bits(key)])
        }
        return switch numbers {
        case .rsa(let modulus, let exponent):
            info(Self.rsaID, DER.null, key: DER.sequence([modulus, exponent].map(DER.integer(magnitude:))))
        case .ec(let bits, let point): info(Self.ecID, Self.curves[bits].map(DER.identifier) ?? DER.null, key: point)
        case .edwards(let point): info(Self.edwardsID, [], key: point)
        }
    }

    package var description: String {
        switch numbers {
        case .rsa: "RSA-\(bits)"
        case .ec: "P-\(bits)"
        case .edwards: "Ed25519"
        }
    }
}
