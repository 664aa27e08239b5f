import KeystoreCryptography
import SecretMemory

/// A P-256 key that signs certificates, and its own self-signed one.
package struct Authority: Sendable {
    /// From 1970 to RFC 5280's "no expiry". A certificate here says where a key lives, which time does not change, and
    /// the two machines' clocks need not agree.
    private static let validity: [UInt8] = DER.sequence([DER.time(0), DER.time(.max)])

    package let certificate: Certificate
    private let key: PrivateKey

    package init(named name: String) throws {
        let key = try PrivateKey(generatingOn: .p256)
        let extensions = [
            CertificateExtension(
                id: .basicConstraints, isCritical: true, value: DER.sequence([DER.boolean(true), DER.integer(0)])),
            CertificateExtension(id: .keyUsage, isCritical: true, value: DER.bits([0x04], unused: 2)),
        ]
        self.key = key
        self.certificate = try Certificate(
            der: Self.sign(key.publicKey.der, subject: Self.name(name), issuer: Self.name(name), extensions, with: key))
    }

    /// Restores an authority from its `scalar()` and its certificate.
    package init(scalar: SecretBytes, certificate der: [UInt8]) throws {
        certificate = try Certificate(der: der)
        key = try PrivateKey(checking: scalar, against: PublicKey(der: certificate.key?.der ?? []))
    }

    package func scalar() throws -> SecretBytes { try key.scalar() }

    /// An end entity's certificate. With no `commonName` its subject is empty.
    package func issue(for publicKey: [UInt8], commonName: String?, _ extensions: [CertificateExtension]) throws
        -> [UInt8]
    {
        let endEntity = CertificateExtension(id: .basicConstraints, isCritical: true, value: DER.sequence([]))
        return try Self.sign(
            publicKey, subject: commonName.map(Self.name) ?? DER.sequence([]),
            issuer: Array(certificate.subject.encoded),
            [endEntity] + extensions, with: key)
    }

    package static func name(_ attributes: [(ObjectID, String)]) -> [UInt8] {
        DER.sequence(attributes.map { DER.set([DER.sequence([DER.identifier($0), DER.text($1)])]) })
    }

    private static func name(_ commonName: String) -> [UInt8] { name([(.commonName, commonName)]) }

    private static func sign(
        _ publicKey: [UInt8], subject: [UInt8], issuer: [UInt8], _ extensions: [CertificateExtension],
        with key: PrivateKey
    ) throws -> [UInt8] {
        let algorithm = DER.sequence([DER.identifier(.ecdsaWithSHA256)])
        let signed = DER.sequence([
            DER.explicit(0, DER.integer(2)), DER.integer(magnitude: try [1] + Random.bytes(16)), algorithm, issuer,
            validity, subject,
            publicKey, DER.explicit(3, DER.sequence(extensions.map(\.der))),
        ])
        return DER.sequence([signed, algorithm, DER.bits(try key.sign(digest: HashFunction.sha256.hash(signed)))])
    }
}
