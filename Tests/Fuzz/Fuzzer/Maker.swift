import KeystoreCryptography
import KeystoreX509

@testable import KeystoreAttestation

/// A device's maker, whose key signs whatever the fuzzer puts into a certificate.
struct Maker {
    /// When everything that it issues is valid.
    static let time = 1_800_000_000
    private static let algorithm = DER.sequence([DER.identifier(.ecdsaWithSHA256)])
    private static let name = Authority.name([(.commonName, "Maker"), (.serialNumber, "1")])

    let key: PrivateKey
    let root: Certificate

    init() throws {
        key = try fixedKey(1)
        let constraints = DER.sequence([DER.boolean(true)])
        root = try Certificate(der: Self.certificate(for: key, [(.basicConstraints, constraints)], by: key))
    }

    /// The alternative name of a TPM.
    static var tpmName: [UInt8] {
        let attributes: [(ObjectID, String)] = (1...3).map { ([2, 23, 133, 2, $0], "id:0000101\($0)") }
        return DER.explicit(4, Authority.name(attributes))
    }

    func issue(for subject: PrivateKey, _ extensions: [(ObjectID, [UInt8])]) throws -> [UInt8] {
        try Self.certificate(for: subject, extensions, by: key)
    }

    /// It revokes every certificate of this maker.
    func revocationList() throws -> [UInt8] {
        let entries = DER.sequence([DER.sequence([DER.integer(7), DER.time(0)])])
        return try Self.signed([DER.integer(1), Self.algorithm, Self.name, DER.time(0), DER.time(.max), entries], key)
    }

    private static func certificate(for subject: PrivateKey, _ extensions: [(ObjectID, [UInt8])], by key: PrivateKey)
        throws -> [UInt8]
    {
        let list = DER.sequence(extensions.map { DER.sequence([DER.identifier($0), DER.octets($1)]) })
        let fields = [
            DER.explicit(0, DER.integer(2)), DER.integer(7), algorithm, name,
            DER.sequence([DER.time(0), DER.time(.max)]), name, subject.publicKey.der, DER.explicit(3, list),
        ]
        return try signed(fields, key)
    }

    private static func signed(_ fields: [[UInt8]], _ key: PrivateKey) throws -> [UInt8] {
        try DER.sequence([DER.sequence(fields), algorithm, DER.bits(key.sign(message: DER.sequence(fields)))])
    }
}
