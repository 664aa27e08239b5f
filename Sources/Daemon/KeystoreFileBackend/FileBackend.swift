import KeystoreAPI
import KeystoreCore
import KeystoreCryptography
import KeystoreJSON
import KeystorePOSIX
import KeystoreText
import SecretMemory

/// Takes the device key from a systemd credential, or else from a file beside the store.
///
/// This keeps keys from other users and processes. It does not keep them from root, or from someone with the disk.
package struct FileBackend: Backend {
    private static let credentialName: String = "keystored.device-key"
    private static let secretSize: Int = 32

    /// What the store remembers. The salt gives each store its own device key, even under one credential.
    private struct Record: JSONObject, JSONEncodable {
        let usesCredential: Bool
        let salt: [UInt8]
        /// False in a store of release 0.1.0, where blank lines after the credential are part of it.
        var dropsBlankLines: Bool = true

        init(usesCredential: Bool, salt: [UInt8]) {
            self.usesCredential = usesCredential
            self.salt = salt
        }

        init(from fields: inout Fields) throws(JSONError) {
            usesCredential = try fields.required("credential")
            salt = try fields.required("salt", as: Bytes.self).array
            dropsBlankLines = try fields.optional("dropsBlankLines") ?? false
        }

        var json: JSON {
            JSON(["credential": usesCredential, "salt": Bytes(salt), "dropsBlankLines": dropsBlankLines])
        }
    }

    private let credentials: any Credentials

    package init(credentials: any Credentials) { self.credentials = credentials }

    package func bind(in folder: String) throws -> Binding {
        let usesCredential = try credentials.credential(Self.credentialName) != nil
        if !usesCredential {
            let file = try PendingFile(at: "\(folder)/\(StateFolder.deviceKeyFile)", mode: 0o600)
            try file.descriptor.write(Random.secret(Self.secretSize))
            try file.commit()
        }
        return try open(Record(usesCredential: usesCredential, salt: Random.bytes(32)).stored, in: folder)
    }

    package func open(_ stored: [UInt8], in folder: String) throws -> Binding {
        let record = try Record(stored: stored)
        let secret = try record.usesCredential ? credential(for: record) : keyFile(in: folder)
        let deviceKey = try HKDF.derive(from: secret, salt: record.salt, label: "keystored/device-key/v1")
        return Binding(record: stored, deviceKey: deviceKey, chip: nil)
    }

    private func credential(for record: Record) throws -> SecretBytes {
        guard let secret = try credentials.credential(Self.credentialName) else {
            throw KeystoreError.backendUnavailable(
                reason: "The store's device key is the credential \(Self.credentialName), which is missing. Pass it to "
                    + "the daemon again, or \(Problem.startAgain)")
        }
        let bare = record.dropsBlankLines ? secret.withoutTextFraming : secret.withoutMark.withoutLineEnding
        // A few of the random bytes may happen to look like framing.
        guard secret.count >= Self.secretSize, bare.count >= Self.secretSize - 5 else {
            throw KeystoreError.backendUnavailable(
                reason:
                    "The credential \(Self.credentialName) is too short. Give it at least \(Self.secretSize) random bytes."
            )
        }
        return bare
    }

    private func keyFile(in folder: String) throws -> SecretBytes {
        let path = "\(folder)/\(StateFolder.deviceKeyFile)"
        guard let status = try Files.status(of: path), status.kind == .regular, status.size == Self.secretSize else {
            throw KeystoreError.backendUnavailable(
                reason:
                    "The device key \(path) is missing or damaged. Restore it from a backup, or \(Problem.startAgain)")
        }
        guard status.mode & 0o077 == 0 else {
            throw KeystoreError.backendUnavailable(
                reason:
                    "Other users have access to the device key \(path) (mode \(String(status.mode, radix: 8))). Run "
                    + "`chmod 600` on it, and replace the keys if someone may have copied it.")
        }
        return try SecretBytes(readingToEndOf: Descriptor(opening: path), limit: Self.secretSize)
    }
}
