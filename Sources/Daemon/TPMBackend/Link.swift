import SecretMemory
import TPMStructures

/// A working connection to a store's TPM: the storage key, one salted session, and the keys that are loaded.
///
/// Every TPM has three object slots, and the kernel's resource manager gives a client no more. The storage key takes
/// one, whether it is transient or the TPM loads it for the moment; making an object needs a free one.
final class Link {
    private static let slotsForKeys: Int = 2

    let context: Context
    let anchor: Anchor
    let storageKey: StorageKeyFinder.Found
    let session: Resource
    /// By key id, the one used longest ago first.
    private var loaded: [(id: UInt64, object: Resource)] = []

    init(_ context: Context, anchor: Anchor, storageKey: StorageKeyFinder.Found) throws {
        self.context = context
        self.anchor = anchor
        self.storageKey = storageKey
        self.session = try context.startSession(.hmac, saltedTo: storageKey.key)
    }

    func create(_ template: PublicArea, authorization: SecretBytes? = nil, data: SecretBytes? = nil) throws -> Blob {
        try freeOneSlot()
        return try context.create(
            template, authorization: authorization, data: data, under: storageKey.key, session: session)
    }

    /// A key, loaded if need be. It stays until it is pushed out or `unload`ed.
    func object(_ id: UInt64, _ blob: Blob, authorization: SecretBytes) throws -> Resource {
        if let index = loaded.firstIndex(where: { $0.id == id }) {
            loaded.append(loaded.remove(at: index))
            return loaded[loaded.count - 1].object
        }
        try freeOneSlot()
        let object: Resource = try context.load(blob, under: storageKey.key, session: session)
        loaded.append((id, object))
        try context.setAuthorization(authorization, of: object)
        return object
    }

    /// Lends a slot to an object that `make` loads and that is flushed after `body`, whatever happens.
    func withTemporary<Result>(_ make: () throws -> Resource, _ body: (Resource) throws -> Result) throws -> Result {
        try freeOneSlot()
        let object: Resource = try make()
        let outcome: Swift.Result<Result, any Error> = Swift.Result { try body(object) }
        // After a failure the handle may be stale, and that first error is the one to report.
        if case .success = outcome { try context.flush(object) } else { try? context.flush(object) }
        return try outcome.get()
    }

    func unseal(_ blob: Blob, session authorizing: Resource? = nil) throws -> SecretBytes {
        try withTemporary {
            try context.load(blob, under: storageKey.key, session: session)
        } _: {
            try context.unseal($0, session: authorizing ?? session)
        }
    }

    func unload(_ id: UInt64) throws {
        guard let index = loaded.firstIndex(where: { $0.id == id }) else { return }
        try context.flush(loaded.remove(at: index).object)
    }

    /// Never pushes out the key that was used last.
    func freeOneSlot() throws {
        while loaded.count >= Self.slotsForKeys { try context.flush(loaded.removeFirst().object) }
    }

    /// Leaves the TPM as it was found.
    func close() throws {
        while let entry = loaded.popLast() { try context.flush(entry.object) }
        try context.flush(session)
        if storageKey.isTransient { try context.flush(storageKey.key) }
    }
}
