import FoundationEssentials
import KeystoreClient

extension Keystore {
    /// Connects to the daemon at a file URL, or fails with `KeystoreError.unreachable`.
    public static func connect(socket: URL) throws(KeystoreError) -> Keystore {
        try connect(socket: socket.localPath(as: "socket"))
    }

    /// Connects to the daemon at a file URL, or fails with `KeystoreError.unreachable`.
    public static func connect(socket: URL) async throws(KeystoreError) -> Keystore {
        try await connect(socket: socket.localPath(as: "socket"))
    }
}

extension FolderLocated {
    /// Takes the folder as a file URL.
    public init(folder: URL, keystore: Keystore? = nil) throws {
        try self.init(folder: folder.localPath(as: "folder"), keystore: keystore)
    }
}

extension ServerLocated {
    /// Takes the server as a URL, and `caFile` and `folder` as file URLs.
    public init(
        _ name: String = "default", server: URL, caFile: URL? = nil, pinnedKey: String? = nil, folder: URL? = nil,
        keystore: Keystore? = nil
    ) throws {
        try self.init(
            name, server: server.absoluteString, caFile: caFile?.localPath(as: "caFile"), pinnedKey: pinnedKey,
            folder: folder?.localPath(as: "folder"), keystore: keystore)
    }

    /// Takes the server as a URL, and `caFile` and `folder` as file URLs.
    public init(
        _ name: String = "default", server: URL, caFile: URL? = nil, pinnedKey: String? = nil, folder: URL? = nil,
        keystore: Keystore? = nil
    ) async throws {
        try await self.init(
            name, server: server.absoluteString, caFile: caFile?.localPath(as: "caFile"), pinnedKey: pinnedKey,
            folder: folder?.localPath(as: "folder"), keystore: keystore)
    }
}

extension URL {
    /// Any other URL has a path too, which must not be taken for a file of this machine's. An empty one drops a pin.
    fileprivate func localPath(as parameter: String) throws(KeystoreError) -> String {
        guard isFileURL, ["", "localhost"].contains(host() ?? ""), !path.isEmpty else {
            throw .invalidParameter(parameter: parameter, reason: "must be the URL of a local file")
        }
        return path
    }
}
