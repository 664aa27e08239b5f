import Attestation
import Glibc
import JSON
import POSIX
import SecretMemory

/// The server's own keys, kept in a file and never in its database.
package struct ServerSecrets {
    private static let version: Int = 1

    /// Certifies attestation keys. Whoever has it can enrol keys that are in no TPM.
    package let attestationIssuer: Authority

    package init(file path: String) throws {
        let file: Descriptor = try Descriptor(opening: path)
        let mode: mode_t = try file.status().mode
        guard mode & 0o027 == 0 else {
            throw SetupError(
                "other users have access to \(path) (mode \(String(mode, radix: 8)))", nextStep: "Run chmod 600 on it.")
        }
        let text: SecretBytes = try SecretBytes(readingToEndOf: file, limit: 64 * 1024).withoutTextFraming
        do {
            var fields: Fields = try Fields(JSON(parsing: text, maxValues: 64), .refuseUnknown)
            guard try fields.required("version") <= Self.version else {
                throw SetupError("\(path) is from a newer devicebind-server", nextStep: "Install that one again.")
            }
            attestationIssuer = try Authority(
                scalar: fields.required("attestationIssuerKey"),
                certificate: fields.required("attestationIssuerCertificate", as: Bytes.self).array)
            try fields.finish()
        } catch {
            throw error as? SetupError
                ?? SetupError(
                    "\(path) is damaged, or no secrets file (\(error))", nextStep: "Restore it from a backup.")
        }
    }

    /// Makes the file unless it is there, and returns whether it did.
    package static func createIfAbsent(at path: String) throws -> Bool {
        // Of two that start at once, the second must not replace keys that the first has already used.
        let folder: Descriptor = try Descriptor(opening: Files.parent(of: path), flags: O_RDONLY | O_DIRECTORY)
        defer { withExtendedLifetime(folder) {} }
        try systemCall("lock \(folder.name)") { flock(folder.number, LOCK_EX) }
        guard try Files.status(of: path) == nil else { return false }
        let issuer: Authority = try Authority(named: "devicebind-server attestation key issuer")
        let file: PendingFile = try PendingFile(at: path, mode: 0o600)
        try file.descriptor.write(
            JSON([
                "version": version, "attestationIssuerKey": try issuer.scalar(),
                "attestationIssuerCertificate": Bytes(issuer.certificate.der),
            ]).serialized())
        try file.commit()
        return true
    }
}
