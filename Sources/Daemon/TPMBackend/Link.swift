import KeystoreAPI
import KeystoreTPMStructures
import SecretMemory

/// One connection to a store's TPM, and the little that it holds there.
///
/// The kernel's resource manager loads and saves all that a connection holds around each of its commands. So a command
/// costs the chip 1, plus 3 for each object and 2 for each session, used or not. A link therefore keeps one key and one
/// session, and the storage key only until a key is used twice running. A second session would also go stale while the
/// first is busy. Closing the link drops everything for the price of one command, and has ESAPI forget every secret.
final class Link {
    /// What a piece of work asks of its link.
    enum Need {
        /// It uses no session.
        case any
        /// The link holds no session of the other kind.
        case holding(Context.SessionKind)
        /// A link that is empty, and is closed afterwards. The storage key has not shown yet that this is the right chip.
        case own
    }

    private static let pcrTries: Int = 8

    let context: Context
    let pinned: PinnedKeys
    private let finder: StorageKeyFinder
    /// Whether a resource manager makes it costly to hold things.
    private let isManaged: Bool
    private(set) var shortcut: StorageKeyFinder.Shortcut?
    /// Set by work that hands ESAPI a secret which must not stay in memory.
    var closesAfterWork: Bool = false
    /// The keys whose authValues or results ESAPI may still have.
    var usedKeys: Set<UInt64> = []

    private var heldStorageKey: StorageKeyFinder.Found?
    private var heldKey: (id: UInt64, object: Resource, area: PublicArea)?
    private var heldSession: (kind: Context.SessionKind, session: Resource)?
    /// A use that succeeds leaves a policy session clean for the next.
    private var isPolicyClean: Bool = true

    init(_ finder: StorageKeyFinder, pinned: PinnedKeys, shortcut: StorageKeyFinder.Shortcut?, isManaged: Bool) {
        self.finder = finder
        self.context = finder.context
        self.pinned = pinned
        self.shortcut = shortcut
        self.isManaged = isManaged
    }

    func meets(_ need: Need) -> Bool {
        switch need {
        case .any: true
        case .holding(let kind): heldSession == nil || heldSession?.kind == kind
        case .own: false
        }
    }

    /// Loads it if need be, which fails on any chip but the store's.
    @discardableResult
    func storageKey() throws -> Resource {
        let found = try heldStorageKey ?? finder.find(pinned, by: &shortcut)
        heldStorageKey = found
        return found.key
    }

    /// Fails if the TPM has been cleared or replaced since the link's objects were loaded.
    func checkChip() throws {
        let key = heldStorageKey == nil ? heldKey : nil
        guard try context.readPublic(key?.object ?? storageKey()) == key?.area ?? pinned.storageKey else {
            throw TPMError.staleHandle
        }
    }

    /// The salted session that the link keeps.
    func session(_ kind: Context.SessionKind) throws -> Resource {
        if let heldSession, heldSession.kind == kind { return heldSession.session }
        if let other = heldSession.take() { try context.flush(other.session) }
        let session = try context.startSession(kind, saltedTo: storageKey())
        heldSession = (kind, session)
        isPolicyClean = true
        return session
    }

    var session: Resource {
        get throws { try session(.hmac) }
    }

    func create(_ template: PublicArea, authorization: SecretBytes? = nil, data: SecretBytes? = nil) throws -> Blob {
        try context.create(template, authorization: authorization, data: data, under: storageKey(), session: session)
    }

    /// Takes in a key from outside. It is loaded once, since some chips check its numbers only then.
    func adopt(_ duplicate: Duplicate) throws -> Blob {
        closesAfterWork = true
        let blob = try context.adopt(duplicate, under: storageKey(), session: session)
        try withTemporary({ try load(blob) }, { _ in })
        return blob
    }

    /// A key, loaded if need be. It stays until another takes its place.
    func key(_ id: UInt64, _ blob: Blob, authorization: SecretBytes) throws -> Resource {
        if let heldKey, heldKey.id == id {
            try dropStorageKey()
            return heldKey.object
        }
        try dropKey()
        let object = try load(blob)
        heldKey = (id, object, blob.area)
        usedKeys.insert(id)
        try context.setAuthorization(authorization, of: object)
        return object
    }

    /// A policy session cannot speak for the storage key, whose password is empty. The blob is encrypted in any case.
    func load(_ blob: Blob) throws -> Resource {
        try context.load(blob, under: storageKey(), session: heldSession?.kind == .policy ? .password : session)
    }

    /// Before a long run of commands that need neither key.
    func keepOnlySession() throws {
        _ = try session
        try dropKey()
        try dropStorageKey()
    }

    /// Lends the third of a TPM's three slots to an object that `make` loads. It is flushed after `body`, whatever happens.
    func withTemporary<Result>(_ make: () throws -> Resource, _ body: (Resource) throws -> Result) throws -> Result {
        let resource = try make()
        let outcome = Swift.Result { try body(resource) }
        // After a failure the handle may be stale, and that first error is the one to report.
        if case .success = outcome { try context.flush(resource) } else { try? context.flush(resource) }
        return try outcome.get()
    }

    /// A second session, for a moment.
    func withSession<Result>(_ kind: Context.SessionKind, _ body: (Resource) throws -> Result) throws -> Result {
        try withTemporary({ try context.startSession(kind, saltedTo: storageKey()) }, body)
    }

    /// Readies `policy` to authorise one command of `body` with a key bound to these PCRs, if they are unchanged.
    ///
    /// A measurement into any other PCR meanwhile voids the session too, and IMA makes many. Then `body` runs again.
    func satisfying<Result>(_ selection: PCRSelection, on policy: Resource, _ body: () throws -> Result) throws
        -> Result
    {
        // Carrying it through three commands would cost more than dropping it.
        try dropStorageKey()
        func attempt() throws -> Result {
            if !isPolicyClean { try context.policyRestart(policy) }
            isPolicyClean = false
            try context.policyPCR(selection, on: policy)
            try context.policyAuthValue(on: policy)
            let result = try body()
            isPolicyClean = true
            return result
        }
        for _ in 1..<Self.pcrTries {
            do {
                return try attempt()
            } catch let error as TPMError where error.code == .pcrChanged {
                continue
            }
        }
        return try attempt()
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

    private func dropKey() throws {
        if let key = heldKey.take() { try context.flush(key.object) }
    }

    private func dropStorageKey() throws {
        guard isManaged, let found = heldStorageKey, found.isTransient else { return }
        heldStorageKey = nil
        try context.flush(found.key)
    }
}
