import KeystoreAPI
import KeystorePOSIX

/// An open store, shared by all threads.
///
/// One lock covers the database. It is held across a write's `fsync`, so using a cached key does not take it. The key
/// cache's lock may be taken under it, and never the other way round.
final class Store: Sendable {
    let deviceKey: DeviceKey
    let cache: KeyCache = KeyCache()
    let backlog: Backlog = Backlog()
    private let tables: Monitor<Tables?>
    private let accounts: Turnstile<Owner> = Turnstile(capacity: 1)

    init(_ file: StoreFile, deviceKey: DeviceKey) {
        self.deviceKey = deviceKey
        self.tables = Monitor(Tables(file, deviceKey: deviceKey, cache: cache))
    }

    /// Accounts get the lock in turn, so that one with many connections cannot keep it from the others.
    func read<Result>(for owner: Owner, _ body: (Tables) throws -> Result) throws -> Result {
        try accounts.pass(as: owner.account) {
            try tables.read { tables in
                guard let tables else { throw Problem.closed }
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
