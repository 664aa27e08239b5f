import KeystoreCryptography
import KeystorePOSIX

extension TPMAlgorithm {
    /// Nil for what is no hash, and for SHA-1, under which two objects could have one Name.
    var hashFunction: HashFunction? {
        switch self {
        case .sha256: .sha256
        case .sha384: .sha384
        case .sha512: .sha512
        default: nil
        }
    }
}

extension PublicArea {
    /// What the TPM calls the object in everything that it signs or binds.
    package func name() throws -> [UInt8] {
        guard let hash = nameAlgorithm.hashFunction else { throw MalformedStructure() }
        return try nameAlgorithm.encoded + hash.hash(encoded)
    }

    /// Nil for a symmetric object or an unknown curve.
    package var key: PublicHalf? {
        switch body {
        case .rsa(_, _, _, let exponent, let modulus):
            let number = exponent == 0 ? 65_537 : exponent
            return PublicHalf(
                .rsa(modulus: Array(modulus.drop { $0 == 0 }), exponent: Array(number.bigEndianBytes.drop { $0 == 0 })))
        case .ecc(_, _, let curve, _, let x, let y):
            guard let bits = [2: 224, 3: 256, 4: 384, 5: 521][curve], case let size = (bits + 7) / 8, x.count <= size,
                y.count <= size
            else { return nil }
            // A chip may leave out a coordinate's leading zeros.
            let coordinates = [x, y].flatMap { Array(repeating: 0, count: size - $0.count) + $0 }
            return PublicHalf(.ec(bits: bits, point: [4] + coordinates))
        case .keyedHash: return nil
        }
    }

    /// What a storage key or an endorsement key protects its children with.
    package var cipher: Scheme {
        switch body {
        case .rsa(let cipher, _, _, _, _), .ecc(let cipher, _, _, _, _, _): cipher
        case .keyedHash: .null
        }
    }
}
