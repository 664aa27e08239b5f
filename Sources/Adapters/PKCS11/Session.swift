import CPKCS11
import KeystoreAPI
import KeystoreCryptography
import SecretMemory

/// One session's operations and objects. Guarded by `ModuleLock`.
final class Session {
    let isWritable: Bool
    /// What a search has yet to return.
    var found: ArraySlice<CK_OBJECT_HANDLE>?
    var signing: (input: Signing, use: KeyUse)?
    var verifying: (input: Signing, key: PublicHalf)?
    var encrypting: (scheme: Encryption, key: PublicHalf)?
    var decrypting: Decryption?
    var digesting: Digesting?
    /// Derived secrets, and the public keys, certificates and data that the host has made.
    var objects: [CK_OBJECT_HANDLE: Attributes] = [:]
    /// The operation that a key's PIN is meant for, while that lasts.
    private(set) weak var latestUse: KeyUse?

    init(isWritable: Bool) { self.isWritable = isWritable }

    func requireWritable() throws { try require(isWritable, else: CKR_SESSION_READ_ONLY) }

    func begin(_ purpose: Purpose, with entry: KeyEntry) throws -> KeyUse {
        try entry.traits.require(purpose)
        let use = KeyUse(entry)
        latestUse = use
        return use
    }

    func add(_ object: Attributes) -> CK_OBJECT_HANDLE {
        let handle = Library.newHandle()
        objects[handle] = object
        return handle
    }
}

/// One signature or decryption with a private key.
final class KeyUse {
    let entry: KeyEntry
    /// The key's own PIN, for this use alone.
    var pin: SecretBytes?

    fileprivate init(_ entry: KeyEntry) { self.entry = entry }
}
