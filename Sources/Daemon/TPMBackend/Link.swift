import KeystoreAPI
import SecretMemory
import TPMStructures

/// A working connection to a store's TPM: the storage key, one salted session, and the keys that are loaded.
///
/// Every TPM has three object slots, and the kernel's resource manager gives a client no more. The storage key takes
/// one, whether it is transient or the TPM loads it for the moment; making an object needs a free one.
final class Link {
    private static let slotsForKeys: Int = 2
    private static let pcrTries: Int = 8

    private let finder: StorageKeyFinder
    let context: Context
    let pinned: PinnedKeys
    private(set) var storageKey: StorageKeyFinder.Found
    /// Set by work that hands ESAPI a secret which must not stay in memory.
    var needsScrubbing: Bool = false
    private var hmacSession: Resource?
    /// By key id, the one used longest ago first.
    private var loaded: [(id: UInt64, object: Resource)] = []

    /// Kept for keys that are bound to PCRs. A use that succeeds leaves it clean for the next.
    private var pcrSession: (session: Resource, isClean: Bool)?

    init(_ finder: StorageKeyFinder, pinned: PinnedKeys, storageKey: StorageKeyFinder.Found) throws {
        self.finder = finder
        self.context = finder.context
        self.pinned = pinned
        self.storageKey = storageKey
        _ = try session
    }

    var session: Resource {
        get throws {
            let session = try hmacSession ?? context.startSession(.hmac, saltedTo: storageKey.key)
            hmacSession = session
            return session
        }
    }

    /// Has ESAPI forget every secret, at the price of a new session. Loaded keys stay loaded.
    func scrubIfNeeded() throws {
        guard needsScrubbing else { return }
        needsScrubbing = false
        try flushSessions()
        let objects = try context.renew(keeping: loaded.map(\.object) + [storageKey.key])
        loaded = zip(loaded, objects).map { ($0.id, $1) }
        storageKey.key = objects[loaded.count]
    }

    func create(_ template: PublicArea, authorization: SecretBytes? = nil, data: SecretBytes? = nil) throws -> Blob {
        try freeOneSlot()
        return try context.create(
            template, authorization: authorization, data: data, under: storageKey.key, session: session)
    }

    /// Takes in a key from outside. It is loaded once, since some chips check its numbers only then.
    func adopt(_ duplicate: Duplicate) throws -> Blob {
        needsScrubbing = true
        try freeOneSlot()
        let blob = try context.adopt(duplicate, under: storageKey.key, session: session)
        try withTemporary({ try load(blob) }, { _ in })
        return blob
    }

    /// A key, loaded if need be. It stays until it is pushed out or `unload`ed.
    func object(_ id: UInt64, _ blob: Blob, authorization: SecretBytes) throws -> Resource {
        if let index = loaded.firstIndex(where: { $0.id == id }) {
            loaded.append(loaded.remove(at: index))
        } else {
            try freeOneSlot()
            loaded.append((id, try load(blob)))
        }
        let object = loaded[loaded.count - 1].object
        try context.setAuthorization(authorization, of: object)
        return object
    }

    func load(_ blob: Blob) throws -> Resource { try context.load(blob, under: storageKey.key, session: session) }

    /// Lends a slot to an object that `make` loads and that is flushed after `body`, whatever happens.
    func withTemporary<Result>(_ make: () throws -> Resource, _ body: (Resource) throws -> Result) throws -> Result {
        try freeOneSlot()
        return try flushing(make(), after: body)
    }

    func withSession<Result>(_ kind: Context.SessionKind, _ body: (Resource) throws -> Result) throws -> Result {
        try flushing(context.startSession(kind, saltedTo: storageKey.key), after: body)
    }

    /// Gives `body` a session that authorises one command with a key bound to these PCRs, if they are unchanged.
    ///
    /// A measurement into any other PCR meanwhile voids the session too, and IMA makes many. Then `body` runs again.
    func withPCRSession<Result>(_ selection: PCRSelection, _ body: (Resource) throws -> Result) throws -> Result {
        for _ in 1..<Self.pcrTries {
            do {
                return try attemptWithPCRSession(selection, body)
            } catch let error as TPMError where error.code == .pcrChanged {
                continue
            }
        }
        return try attemptWithPCRSession(selection, body)
    }

    private func attemptWithPCRSession<Result>(
        _ selection: PCRSelection, _ body: (Resource) throws -> Result
    ) throws -> Result {
        let policy = try pcrSession?.session ?? context.startSession(.policy, saltedTo: storageKey.key)
        if pcrSession?.isClean == false { try context.policyRestart(policy) }
        pcrSession = (policy, false)
        try context.policyPCR(selection, on: policy)
        try context.policyAuthValue(on: policy)
        let result = try body(policy)
        pcrSession = (policy, true)
        return result
    }

    /// The policy that binds a key to the values that these PCRs have now.
    func presentPolicy(for selection: PCRSelection) throws -> PolicyDigest {
        try PolicyDigest(boundTo: selection, values: values(of: selection))
    }

    func values(of selection: PCRSelection) throws -> [[UInt8]] {
        try selection.numbers.map { number in
            guard let value = try context.readPCR(number) else {
                throw KeystoreError.unsupported(what: "PCR \(number), which this TPM does not keep in SHA-256")
            }
            return value
        }
    }

    /// Readies `session` to speak for the owner. False if that needs a password which the daemon was not given.
    func authorizeOwner() throws -> Bool {
        do {
            try context.setAuthorization(finder.ownerPassword() ?? SecretBytes(copying: []), of: .owner)
            return true
        } catch Fault.ownerPasswordNeeded {
            return false
        }
    }

    func unseal(_ blob: Blob) throws -> SecretBytes {
        try withTemporary({ try load(blob) }, { try context.unseal($0, session: session) })
    }

    private func flushSessions() throws {
        for session in [hmacSession.take(), pcrSession.take()?.session] { try session.map(context.flush) }
    }

    private func flushing<Result>(_ resource: Resource, after body: (Resource) throws -> Result) throws -> Result {
        let outcome = Swift.Result { try body(resource) }
        // After a failure the handle may be stale, and that first error is the one to report.
        if case .success = outcome { try context.flush(resource) } else { try? context.flush(resource) }
        return try outcome.get()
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
        try flushSessions()
        if storageKey.isTransient { try context.flush(storageKey.key) }
    }
}
