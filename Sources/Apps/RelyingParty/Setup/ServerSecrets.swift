import KeystoreAttestation
import KeystoreCryptography
import KeystoreJSON
import KeystorePOSIX
import KeystoreText
import KeystoreX509
import SecretMemory

/// The server's own keys, kept in a file and never in its database.
package struct ServerSecrets: Sendable {
    private static let version: Int = 1

    /// Certifies attestation keys. Whoever has it can enrol keys that are in no TPM.
    package let attestationIssuer: Authority
    /// Encrypts the PIN secrets.
    let pinSecretKey: SecretBytes
    /// Signs leases and revocations. Whoever has it can keep vaults open, or destroy them.
    let leaseKey: PrivateKey

    package init(file path: String) throws {
        let text = try SecretFile.read(path).text(of: path)
        do {
            var fields = try Fields(JSON(parsing: text, maxValues: 64), .refuseUnknown)
            guard try fields.required("version") <= Self.version else {
                throw SetupError("\(path) is from a newer devicebind-server", nextStep: "Install that one again.")
            }
            attestationIssuer = try Authority(
                scalar: fields.required("attestationIssuerKey"),
                certificate: fields.required("attestationIssuerCertificate", as: Bytes.self).array)
            pinSecretKey = try fields.required("pinSecretKey")
            guard pinSecretKey.count == 32 else { throw CryptographyError.invalidKey }
            leaseKey = try PrivateKey(
                scalar: fields.required("leaseKey"),
                publicKey: PublicKey(der: fields.required("leaseIssuer", as: Bytes.self).array))
            try fields.finish()
        } catch {
            throw error as? SetupError
                ?? SetupError(
                    "\(path) is damaged, or no secrets file (\(error))", nextStep: "Restore it from a backup.")
        }
    }

    /// Makes the file unless it is there, and returns whether it did.
    package static func createIfAbsent(at path: String) throws -> Bool {
        try SecretFile.createIfAbsent(at: path) {
            let issuer = try Authority(named: "devicebind-server attestation key issuer")
            let leaseKey = try PrivateKey(generatingOn: .p256)
            return try JSON([
                "version": version, "attestationIssuerKey": issuer.scalar(),
                "attestationIssuerCertificate": Bytes(issuer.certificate.der), "pinSecretKey": Random.secret(32),
                "leaseKey": leaseKey.scalar(), "leaseIssuer": Bytes(leaseKey.publicKey.der),
            ]).serialized()
        }
    }

    /// Any file passes for a database that has never been served.
    package static func check(file path: String, against store: Store) throws {
        if try store.use({ try $0.meta("secrets") }) != nil { _ = try of(store, in: path) }
    }

    /// A database keeps to the secrets that it was first served with: others would open none of its PIN secrets.
    static func of(_ store: Store, in path: String) throws -> ServerSecrets {
        let secrets = try Files.status(of: path).map { _ in try ServerSecrets(file: path) }
        guard let secrets, case let own = try secrets.fingerprint(),
            try store.use({ try $0.meta("secrets") ?? $0.settle("secrets", as: own) }) == own
        else {
            throw SetupError(
                "\(path) is missing, or not the secrets file of this database",
                nextStep: "Give the one that it was first served with, from another instance or a backup.")
        }
        return secrets
    }

    /// Tells these secrets from others, and gives nothing of them away.
    private func fingerprint() throws -> String {
        try HKDF.derive(
            from: SecretBytes(joining: pinSecretKey, leaseKey.scalar()),
            salt: attestationIssuer.certificate.der + leaseKey.publicKey.der, label: "devicebind/check/v1"
        ).hex
    }
}
