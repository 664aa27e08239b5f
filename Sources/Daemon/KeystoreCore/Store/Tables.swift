import KeystoreDatabase

/// The database, as seen by whoever holds the store's lock. Each table's queries are in an extension of their own.
final class Tables {
    let deviceKey: DeviceKey
    let cache: RecordCache
    let watchers: KeyWatchers = KeyWatchers()
    /// Counted on first need, so that start-up does not grow with the store.
    var usages: [Owner: Usage] = [:]
    /// They include something that the present transaction did.
    var areUsagesUncommitted: Bool = false
    /// The users whose copies the present transaction has changed.
    var changedKits: Set<UInt32> = []
    /// Every secret has been seen in the index.
    var hasWholeIndex: Bool = false
    /// The last row of `users` that was checked and parsed, which is slow beside reading it.
    var lastUser: (row: Row, record: UserRecord)?
    /// The same for the last recovery code that was used.
    var lastKit: (kit: UserRecord.Kit, key: KitKey)?
    private let file: StoreFile
    private let now: () -> Int
    private var onCommit: [() -> Void] = []

    init(_ file: StoreFile, deviceKey: DeviceKey, cache: RecordCache, now: @escaping () -> Int) {
        self.file = file
        self.now = now
        self.deviceKey = deviceKey
        self.cache = cache
    }

    var database: SQLite { file.database }

    func transaction<Result>(durably: Bool, _ body: () throws -> Result) throws -> Result {
        defer {
            onCommit = []
            changedKits = []
            if areUsagesUncommitted { usages = [:] }
            areUsagesUncommitted = false
        }
        let result = try file.transaction(durably: durably, deviceKey) {
            let result = try body()
            try saveKitHeads(at: now())
            return result
        }
        areUsagesUncommitted = false
        for change in onCommit { change() }
        return result
    }

    /// Defers a change in memory until the transaction is durable. It still runs under the store's lock.
    func afterCommit(_ change: @escaping () -> Void) { onCommit.append(change) }

    /// Whether `body` changes any row.
    func hasEffect(_ body: () throws -> Void) rethrows -> Bool {
        let before = database.totalChanges
        try body()
        return database.totalChanges > before
    }

    /// Has the log emptied after this transaction, since it still holds what was erased.
    func dropOldPages() { file.hasOldPages = true }

    /// Writes a consistent copy, with no old rows in it, to a new file. Restoring it must not give time back, so its
    /// leases have expired.
    func copy(to path: String) throws {
        try database.execute("VACUUM INTO \(path)")
        let copy = try SQLite(path: path)
        try copy.keepNoOldRows()
        try copy.execute("DELETE FROM leases")
    }

    /// The owner and its apps, whose names go on with "/", the character before "0".
    func within(_ owner: Owner) -> SQL {
        let name = owner.description
        return "(owner = \(name) OR (owner > \(name + "/") AND owner < \(name + "0")))"
    }
}
