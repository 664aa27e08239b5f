import KeystoreAPI
import KeystorePOSIX

/// An open store, shared by all threads.
///
/// One lock covers the database. It is held across a write's `fsync`, so using a cached key does not take it.
final class OpenStore: Sendable {
    let deviceKey: DeviceKey
    let cache: RecordCache = RecordCache()
    let watchers: KeyWatchers
    let writeQueue: WriteQueue = WriteQueue()
    private let tables: RankedMonitor<Tables?>
    private let accounts: FairLock<Owner> = FairLock(.databaseQueue, capacity: 1)

    init(_ file: StoreFile, deviceKey: DeviceKey, time: any TimeSource) {
        let tables = Tables(file, deviceKey: deviceKey, cache: cache) { time.wall }
        self.deviceKey = deviceKey
        self.watchers = tables.watchers
        self.tables = RankedMonitor(.database, tables)
    }

    /// Accounts get the lock in turn, so that one with many connections cannot keep it from the others.
    func read<Result>(for owner: Owner, _ body: (Tables) throws -> Result) throws -> Result {
        try accounts.withLock(for: owner.account) {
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

    func record(_ name: RecordName) throws -> GatedRecord {
        try cache.record(name) ?? load(for: name.owner) { try $0.record(name) }
    }

    /// As `Tables.latest`, from the cache if it is there.
    func latest(_ record: GatedRecord) throws -> GatedRecord {
        try cache.record(record.id)?.underSamePolicy(as: record) ?? load(for: record.owner) { try $0.latest(record) }
    }

    func change(_ record: GatedRecord, durably: Bool = true, _ body: (inout GatedRecord) throws -> Void) throws {
        try write(for: record.owner, durably: durably) { tables in
            var latest = try tables.latest(record)
            try body(&latest)
            try tables.update(latest)
        }
    }

    private func load(for owner: Owner, _ find: (Tables) throws -> GatedRecord) throws -> GatedRecord {
        try read(for: owner) { tables in
            let record = try find(tables)
            cache.insert(record)
            return record
        }
    }

    /// Waits for a write that is under way. Every later use fails. Returns the NV indices that the store has.
    func close() -> [[UInt8]] {
        tables.change { tables in
            cache.removeAll()
            watchers.close()
            return (try? tables.take()?.guardSlots(onlyReleased: false)) ?? []
        }
    }
}
