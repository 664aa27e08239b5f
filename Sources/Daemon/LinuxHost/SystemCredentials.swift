import KeystoreCore
import KeystorePOSIX
import SecretMemory

/// systemd's credentials: files in the folder that `$CREDENTIALS_DIRECTORY` names.
package struct SystemCredentials: Credentials {
    private static let maxSize: Int = 64 * 1024

    private let folder: String? = Environment.value(of: "CREDENTIALS_DIRECTORY")

    package init() {}

    package func credential(_ name: String) throws -> SecretBytes? {
        guard let path = folder.map({ "\($0)/\(name)" }), try Files.status(of: path) != nil else { return nil }
        return try SecretBytes(readingToEndOf: Descriptor(opening: path), limit: Self.maxSize)
    }
}
