import Glibc
import KeystoreAPI
import KeystoreCryptography
import KeystoreDatabase
import KeystorePOSIX

/// The SQLite file of a store, and what makes a change to it durable.
///
/// Reading needs no writable disk. Each change first readies the file, if that has not succeeded yet, so a store that
/// was opened on a full or read-only disk takes changes as soon as the disk does. Until then, a store of an older format
/// is read from a copy in memory that has been upgraded in its place.
final class StoreFile {
    /// As it was when the file was opened.
    let header: StoreHeader
    /// The log holds something that was erased. It is emptied after each change until that succeeds.
    var hasOldPages: Bool = false
    private let path: String
    private var file: SQLite
    private var upgradedCopy: SQLite?
    /// Until then a write that need not be durable, such as an audit event, does not try the upgrade again.
    private var nextUpgradeAttempt: Duration = .zero
    /// Format 1 left copies of deleted rows in its pages.
    private var hasOldRows: Bool
    private var isReady: Bool = false
    private var isSyncing: Bool = true

    /// Always in the latest format, once `open` has returned.
    var database: SQLite { upgradedCopy ?? file }

    /// Writes a new, empty store, and closes it. `orphans` are the NV indices of the stores before it.
    static func create(at path: String, on backend: BackendKind, _ binding: Binding, orphans: [[UInt8]]) throws {
        _ = try Descriptor(opening: path, flags: O_WRONLY | O_CREAT | O_EXCL, mode: 0o600)
        let deviceKey = try DeviceKey(binding.deviceKey)
        let database = try configure(SQLite(path: path))
        try database.transaction {
            for step in Migration.steps { try step(database, deviceKey) }
            try StoreHeader.write(to: database, backend: backend, binding: binding.record, deviceKey)
            try Tables(StoreFile(database, at: path), deviceKey: deviceKey, cache: RecordCache()) { 0 }.inheritGuards(
                orphans)
        }
    }

    /// Reads the store's header. It writes nothing.
    convenience init(at path: String) throws {
        // SQLite takes an empty file for a new database, and deletes the log beside it.
        guard try Files.status(of: path)?.size ?? 0 >= 512 else { throw Problem.damaged("\(path) is cut short") }
        try self.init(Self.connect(to: path), at: path)
    }

    private init(_ file: SQLite, at path: String) throws {
        self.header = try StoreHeader(readingFrom: file, at: path)
        self.path = path
        self.file = file
        self.hasOldRows = header.version == 1
        try file.execute("SELECT * FROM keys, users, guards, events, attestors, leases LIMIT 1")
        // SQLite does not notice this, and a write to one table would ruin the other.
        guard try file.rows("SELECT 1 FROM sqlite_schema GROUP BY rootpage HAVING count(*) > 1").isEmpty else {
            throw Problem.damaged("two of its tables share a page")
        }
    }

    /// Checks that `key` is this store's, and upgrades a store of an older format.
    func open(with key: DeviceKey) throws {
        try header.check(key)
        guard header.version < Migration.latest, (try? makeReady(key)) == nil else { return }
        let copy = try SQLite(copying: file)
        try Migration.upgrade(copy, at: path, key)
        upgradedCopy = copy
    }

    /// Makes all of `body`'s changes, or none. Unless `durably`, a power cut may undo them.
    func transaction<Result>(durably: Bool, _ key: DeviceKey, _ body: () throws -> Result) throws -> Result {
        if !isReady {
            let start = Clocks.monotonic
            guard durably || upgradedCopy == nil || start >= nextUpgradeAttempt else { throw Problem.closed }
            defer { nextUpgradeAttempt = Clocks.monotonic + (Clocks.monotonic - start) * 10 }
            try makeReady(key)
        }
        if durably != isSyncing {
            try file.execute(durably ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL")
            isSyncing = durably
        }
        var isCommitting = false
        do {
            let result = try file.transaction {
                let result = try body()
                isCommitting = true
                return result
            }
            if hasOldPages { try? emptyLog() }
            return result
        } catch {
            // If only the sync failed, the change lies whole in the log, where the next start would find it and make
            // it after all. Another change takes its place there.
            if isCommitting, durably { _ = try? file.execute("PRAGMA user_version = \(constant: Migration.latest)") }
            // What the change had written by then would keep the disk full.
            if (error as? DatabaseError)?.kind == .diskFull { try? emptyLog() }
            throw error
        }
    }

    /// Makes all that can be read durable. A daemon that was killed may have synced neither its last change nor the
    /// names of the store, and SQLite ignores a failure to sync that of its log.
    private func makeReady(_ key: DeviceKey) throws {
        try systemCall("write to \(path)") { access(path, W_OK) }
        if file.isReadOnly {
            // Closing a file drops all of the process's locks on it, so the old connection goes before the new one locks.
            file = try SQLite(path: path)
            do {
                try Self.configure(file)
            } catch {
                file = try Self.connectForReading(to: path)
                throw error
            }
        } else {
            // An earlier try may have left it half configured.
            try Self.configure(file)
        }
        try file.keepNoOldRows()
        try file.execute("PRAGMA journal_mode = WAL")
        // The log is made at the first read.
        try file.execute("PRAGMA user_version")
        try emptyLog()
        try Files.synchronize(Files.parent(of: path))
        try file.allowCheckpointOnClose()
        // The log must be empty for this.
        if hasOldRows { try file.eraseOldRows() }
        hasOldRows = false
        if header.version < Migration.latest { try Migration.upgrade(file, at: path, key) }
        upgradedCopy = nil
        isReady = true
    }

    private func emptyLog() throws {
        try file.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        // Pages in memory still have the old rows, and would bring them back into the log.
        try file.execute("PRAGMA shrink_memory")
        hasOldPages = false
    }

    private static func connect(to path: String) throws -> SQLite {
        do {
            return try configure(SQLite(path: path))
        } catch {
            guard error.kind != .damaged, error.kind != .busy, let database = try? connectForReading(to: path) else {
                throw error
            }
            return database
        }
    }

    /// The state folder's lock keeps other daemons away.
    static func connectForReading(to path: String) throws -> SQLite {
        try configure(SQLite(readingUnlocked: path, hasLog: Files.status(of: path + "-wal") != nil))
    }

    @discardableResult
    private static func configure(_ database: SQLite) throws(DatabaseError) -> SQLite {
        // With an exclusive lock SQLite maps no shared memory, which a full disk could turn into SIGBUS, and no reader
        // can hold old pages in the log.
        try database.execute("PRAGMA locking_mode = EXCLUSIVE")
        try database.execute("PRAGMA synchronous = FULL")
        try database.execute("PRAGMA secure_delete = ON")
        try database.execute("PRAGMA temp_store = MEMORY")
        try database.execute("PRAGMA cell_size_check = ON")
        return database
    }
}
