import KeystorePOSIX

/// TPM_ALG_ID.
package struct TPMAlgorithm: RawRepresentable, Hashable, Sendable {
    package static let rsa: TPMAlgorithm = TPMAlgorithm(rawValue: 0x01)
    package static let sha1: TPMAlgorithm = TPMAlgorithm(rawValue: 0x04)
    package static let hmac: TPMAlgorithm = TPMAlgorithm(rawValue: 0x05)
    package static let aes: TPMAlgorithm = TPMAlgorithm(rawValue: 0x06)
    static let keyedHash: TPMAlgorithm = TPMAlgorithm(rawValue: 0x08)
    static let xor: TPMAlgorithm = TPMAlgorithm(rawValue: 0x0A)
    package static let sha256: TPMAlgorithm = TPMAlgorithm(rawValue: 0x0B)
    package static let sha384: TPMAlgorithm = TPMAlgorithm(rawValue: 0x0C)
    package static let sha512: TPMAlgorithm = TPMAlgorithm(rawValue: 0x0D)
    package static let null: TPMAlgorithm = TPMAlgorithm(rawValue: 0x10)
    package static let rsassa: TPMAlgorithm = TPMAlgorithm(rawValue: 0x14)
    static let rsaes: TPMAlgorithm = TPMAlgorithm(rawValue: 0x15)
    package static let rsapss: TPMAlgorithm = TPMAlgorithm(rawValue: 0x16)
    package static let ecdsa: TPMAlgorithm = TPMAlgorithm(rawValue: 0x18)
    static let ecdaa: TPMAlgorithm = TPMAlgorithm(rawValue: 0x1A)
    static let ecc: TPMAlgorithm = TPMAlgorithm(rawValue: 0x23)
    package static let cfb: TPMAlgorithm = TPMAlgorithm(rawValue: 0x43)

    package let rawValue: UInt16

    package init(rawValue: UInt16) { self.rawValue = rawValue }

    package var encoded: [UInt8] { rawValue.bigEndianBytes }
}

/// An algorithm and the 16-bit details that follow it: a TPMT_…_SCHEME or a TPMT_SYM_DEF_OBJECT.
package struct Scheme: Equatable, Sendable {
    package static let null: Scheme = Scheme(.null, details: [])
    package static let aes128CFB: Scheme = Scheme(.aes, details: [128, TPMAlgorithm.cfb.rawValue])
    package static let aes256CFB: Scheme = Scheme(.aes, details: [256, TPMAlgorithm.cfb.rawValue])
    package static let ecdsaSHA256: Scheme = Scheme(.ecdsa, details: [TPMAlgorithm.sha256.rawValue])
    package static let hmacSHA256: Scheme = Scheme(.hmac, details: [TPMAlgorithm.sha256.rawValue])

    let algorithm: TPMAlgorithm
    let details: [UInt16]

    private init(_ algorithm: TPMAlgorithm, details: [UInt16]) {
        self.algorithm = algorithm
        self.details = details
    }

    /// A cipher has a key size and a mode. Most other schemes have only a hash.
    init(from reader: inout TPMReader, isCipher: Bool = false) throws(MalformedStructure) {
        let algorithm = TPMAlgorithm(rawValue: try reader.number())
        let count =
            switch algorithm {
            case .null, .rsaes: 0
            case .ecdaa, .xor: 2
            default: isCipher ? 2 : 1
            }
        self.init(algorithm, details: try (0..<count).map { _ throws(MalformedStructure) in try reader.number() })
    }

    var encoded: [UInt8] { algorithm.encoded + details.flatMap(\.bigEndianBytes) }
}
