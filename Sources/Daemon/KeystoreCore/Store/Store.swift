import Database
import KeystoreAPI
import POSIX

/// An open store, shared by all threads.
///
/// One lock covers the database. It is held across a write's `fsync`, so using a cached key does not take it. The key
/// cache's lock may be taken under it, and never the other way round.
final class Store: Sendable {
    let deviceKey: DeviceKey
    let cache: KeyCache = KeyCache()
    private let tables: Monitor<Tables?>
    private let accounts: Turnstile<Owner> = Turnstile(capacity: 1)

    init(_ file: StoreFile, deviceKey: DeviceKey) {
        self.deviceKey = deviceKey
        let tables: Tables = Tables(database: file.database, deviceKey: deviceKey, cache: cache)
        tables.dropOldPages()
        self.tables = Monitor(tables)
    }

    /// Accounts get the lock in turn, so that one with many connections cannot keep it from the others.
    func read<Result>(for owner: Owner, _ body: (Tables) throws -> Result) throws -> Result {
        try accounts.pass(as: owner.account) {
            try tables.read { tables in
                guard let tables else {
                    throw Problem.closed
                }
                return try body(tables)
            }
        }
    }

    /// Makes all of `body`'s changes, or none. Unless `durably`, a power cut may undo them.
    func write<Result>(for owner: Owner, durably: Bool = true, _ body: (Tables) throws -> Result) throws -> Result {
        try read(for: owner) { tables in try tables.transaction(durably: durably) { try body(tables) } }
    }

    /// The same key as it is now. Another that has taken its alias is not it.
    func latest(_ key: KeyRecord) throws -> KeyRecord { try record(key.name).beingStill(key) }

    func change(_ key: KeyRecord, _ body: (inout KeyRecord) throws -> Void) throws {
        try write(for: key.name.owner) { tables in
            var latest: KeyRecord = try tables.latest(key)
            try body(&latest)
            try tables.update(latest)
        }
    }

    func record(_ name: KeyName) throws -> KeyRecord {
        if let record = cache.record(name) { return record }
        return try read(for: name.owner) { tables in
            let record: KeyRecord = try tables.key(name)
            cache.insert(record)
            return record
        }
    }

    /// Waits for a write that is under way. Every later use fails. Returns the NV indices that the store has.
    func close() -> [[UInt8]] {
        tables.change { tables in
            cache.removeAll()
            return (try? tables.take()?.guardSlots(onlyReleased: false)) ?? []
        }
    }
}

/// The database, as seen by whoever holds the store's lock. Each table's queries are in an extension of their own.
final class Tables {
    let database: SQLite
    let deviceKey: DeviceKey
    let cache: KeyCache
    /// How many keys an owner has, with its apps'. Counted on first need, so that start-up does not grow with the store.
    var keyCounts: [Owner: Int] = [:]
    private var isSyncing: Bool = true
    private var onCommit: [() -> Void] = []

    init(database: SQLite, deviceKey: DeviceKey, cache: KeyCache) {
        (self.database, self.deviceKey, self.cache) = (database, deviceKey, cache)
    }

    /// Defers a change in memory until the transaction is durable. It still runs under the store's lock.
    func afterCommit(_ change: @escaping () -> Void) { onCommit.append(change) }

    /// Empties the log, which still holds what was deleted. If this fails, the next start does it.
    func dropOldPages() { _ = try? database.execute("PRAGMA wal_checkpoint(TRUNCATE)") }

    /// Writes a consistent copy, with no old rows in it, to a new file. Restoring it must not give time back, so its
    /// leases have expired.
    func copy(to path: String) throws {
        try database.execute("VACUUM INTO \(path)")
        let copy: SQLite = try SQLite(path: path)
        try copy.execute("PRAGMA secure_delete = ON")
        try copy.execute("DELETE FROM leases")
    }

    /// Writes the whole file anew, which leaves nothing of old rows in any page.
    func rebuild() { _ = try? database.execute("VACUUM") }

    fileprivate func transaction<Result>(durably: Bool, _ body: () throws -> Result) throws -> Result {
        defer { onCommit = [] }
        if durably != isSyncing {
            try database.execute(durably ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL")
        }
        isSyncing = durably
        let result: Result = try database.transaction(body)
        for change in onCommit { change() }
        return result
    }
}
