// KeystoreFoundation links no C library, and so cannot name `Account` or `Vault`. It gives them `URL` through these.

/// Something that is named by a folder, as `Vault` is.
public protocol FolderLocated {
    /// Names it by the folder's path.
    init(folder: String, keystore: Keystore?) throws
}

/// Something that is named by a server, as `Account` is.
public protocol ServerLocated {
    /// Names it by the server's address, and by paths.
    init(_ name: String, server: String?, caFile: String?, pinnedKey: String?, folder: String?, keystore: Keystore?)
        throws

    /// Names it by the server's address, and by paths.
    init(_ name: String, server: String?, caFile: String?, pinnedKey: String?, folder: String?, keystore: Keystore?)
        async throws
}
