import Glibc
import KeystoreAPI
import KeystoreCryptography
import KeystoreDatabase
import KeystorePOSIX

/// The SQLite file of a store: its format, its tie to a backend, and what makes a change to it durable.
///
/// Reading needs no writable disk. Each change first readies the file, if that has not succeeded yet, so a store that
/// was opened on a full or read-only disk takes changes as soon as the disk does.
final class StoreFile {
    /// "kstd".
    private static let applicationID: Int = 0x6B73_7464
    private static let version: Int = 2

    private static let schema: [SQL] =
        [
            """
            CREATE TABLE store (
                backend TEXT NOT NULL, binding BLOB NOT NULL, checksum BLOB NOT NULL, tag BLOB NOT NULL
            ) STRICT
            """,
            """
            CREATE TABLE keys (
                owner TEXT NOT NULL, alias TEXT NOT NULL, facts TEXT NOT NULL, secret BLOB NOT NULL, tag BLOB NOT NULL,
                PRIMARY KEY (owner, alias)
            ) STRICT, WITHOUT ROWID
            """,
            "CREATE TABLE users (uid INTEGER PRIMARY KEY, facts TEXT NOT NULL, tag BLOB NOT NULL) STRICT",
            """
            CREATE TABLE guards (
                slot BLOB NOT NULL, owner TEXT NOT NULL, alias TEXT NOT NULL, state TEXT NOT NULL, tag BLOB NOT NULL
            ) STRICT
            """,
            """
            CREATE TABLE events (
                id INTEGER PRIMARY KEY, account TEXT NOT NULL, kind TEXT NOT NULL, time INTEGER NOT NULL, owner TEXT NOT NULL,
                operation TEXT NOT NULL, alias TEXT, outcome TEXT NOT NULL, caller TEXT
            ) STRICT
            """,
            """
            CREATE TABLE attestors (
                owner TEXT NOT NULL, scope TEXT NOT NULL, record BLOB NOT NULL, PRIMARY KEY (owner, scope)
            ) STRICT
            """,
            """
            CREATE TABLE leases (
                owner TEXT NOT NULL, terms BLOB NOT NULL, record TEXT NOT NULL, tag BLOB NOT NULL, PRIMARY KEY (owner, terms)
            ) STRICT
            """,
            "CREATE INDEX events_by_ring ON events (account, kind, id, owner)",
        ] + tablesOfFormat2
    private static let tablesOfFormat2: [SQL] = [
        "CREATE TABLE IF NOT EXISTS accounts (uid INTEGER PRIMARY KEY, name TEXT NOT NULL) STRICT",
        "CREATE TABLE IF NOT EXISTS locks (uid INTEGER PRIMARY KEY, boot TEXT NOT NULL) STRICT",
    ]

    private(set) var database: SQLite
    let backend: BackendKind
    /// What `Backend.open` needs.
    let binding: [UInt8]
    /// The log holds something that was erased. It is emptied after each change until that succeeds.
    var hasOldPages: Bool = false
    private let path: String
    private let tag: [UInt8]
    private var isReady: Bool = false
    private var isSyncing: Bool = true

    private init(_ database: SQLite, at path: String, backend: BackendKind, binding: [UInt8], tag: [UInt8]) {
        (self.database, self.path, self.backend, self.binding, self.tag) = (database, path, backend, binding, tag)
    }

    /// Writes a new, empty store, and closes it. `orphans` are the NV indices of the stores before it.
    static func create(at path: String, on backend: BackendKind, _ binding: Binding, orphans: [[UInt8]]) throws {
        _ = try Descriptor(opening: path, flags: O_WRONLY | O_CREAT | O_EXCL, mode: 0o600)
        let deviceKey: DeviceKey = try DeviceKey(binding.deviceKey)
        let tag: [UInt8] = try deviceKey.tag("store", Array(backend.rawValue.utf8), binding.record)
        let checksum: [UInt8] = try HashFunction.sha256.hash(binding.record)
        let database: SQLite = try configure(SQLite(path: path))
        let file: StoreFile = StoreFile(database, at: path, backend: backend, binding: binding.record, tag: tag)
        try database.transaction {
            try database.execute("PRAGMA application_id = \(constant: applicationID)")
            try database.execute("PRAGMA user_version = \(constant: version)")
            for statement in schema { try database.execute(statement) }
            try Tables(file, deviceKey: deviceKey, cache: KeyCache()).inheritGuards(orphans)
            try database.execute(
                "INSERT INTO store VALUES (\(backend.rawValue), \(binding.record), \(checksum), \(tag))")
        }
    }

    /// Reads the store's header. It writes nothing.
    convenience init(at path: String) throws {
        // SQLite takes an empty file for a new database, and deletes the log beside it.
        guard try Files.status(of: path)?.size ?? 0 >= 512 else { throw Problem.damaged("\(path) is cut short") }
        let database: SQLite = try Self.connect(to: path)
        guard try database.integer("PRAGMA application_id") == Self.applicationID,
            let version = try database.integer("PRAGMA user_version"), version >= 1
        else { throw Problem.damaged("\(path) is not a keystored store") }
        guard version <= Self.version else {
            throw KeystoreError.backendUnavailable(
                reason: "The store has format \(version), from a newer keystored; this one reads up to format "
                    + "\(Self.version). Install the newer keystored again.")
        }
        let rows: [Row] = try database.rows("SELECT backend, binding, tag, checksum FROM store LIMIT 2")
        // The tag cannot be checked without the device key. The checksum keeps damage from being blamed on the TPM.
        guard rows.count == 1, let backend = BackendKind.allCases.first(where: { $0.rawValue == rows[0].text(0) }),
            let binding = rows[0].blob(1), let tag = rows[0].blob(2),
            try HashFunction.sha256.hash(binding) == rows[0].blob(3)
        else { throw Problem.damaged("its header is unreadable") }
        try database.execute("SELECT * FROM keys, users, guards, events, attestors, leases LIMIT 1")
        self.init(database, at: path, backend: backend, binding: binding, tag: tag)
    }

    /// Checks that `key` is this store's.
    func check(_ key: DeviceKey) throws {
        guard try key.tag("store", Array(backend.rawValue.utf8), binding).equalsInConstantTime(tag) else {
            throw KeystoreError.backendUnavailable(
                reason: "The device key does not match the store: one of them is damaged, or belongs to another store. "
                    + "In a credential, stray blanks and the encoding count. "
                    + "Restore both from one backup, or \(Problem.startAgain)")
        }
    }

    /// Makes all of `body`'s changes, or none. Unless `durably`, a power cut may undo them.
    func transaction<Result>(durably: Bool, _ body: () throws -> Result) throws -> Result {
        if !isReady { try makeReady() }
        if durably != isSyncing {
            try database.execute(durably ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL")
            isSyncing = durably
        }
        var isCommitting: Bool = false
        do {
            let result: Result = try database.transaction {
                let result: Result = try body()
                isCommitting = true
                return result
            }
            if hasOldPages { try? emptyLog() }
            return result
        } catch {
            // If only the sync failed, the change lies whole in the log, where the next start would find it and make
            // it after all. Another change takes its place there.
            if isCommitting, durably { _ = try? database.execute("PRAGMA user_version = \(constant: Self.version)") }
            throw error
        }
    }

    /// Makes all that can be read durable. A daemon that was killed may have synced neither its last change nor the
    /// names of the store, and SQLite ignores a failure to sync that of its log.
    private func makeReady() throws {
        try systemCall("write to \(path)") { access(path, W_OK) }
        if database.isReadOnly {
            // Closing a file drops all of the process's locks on it, so the old connection goes before the new one locks.
            database = try SQLite(path: path)
            do {
                try Self.configure(database)
            } catch {
                database = try Self.connectForReading(to: path)
                throw error
            }
        } else {
            // An earlier try may have left it half configured.
            try Self.configure(database)
        }
        try database.keepNoOldRows()
        try database.execute("PRAGMA journal_mode = WAL")
        // The log is made at the first read.
        try database.execute("PRAGMA user_version")
        try emptyLog()
        try Files.synchronize(Files.parent(of: path))
        try database.allowCheckpointOnClose()
        if try database.integer("PRAGMA user_version") == 1 { try upgradeFromFormat1() }
        isReady = true
    }

    /// No record changes: format 2 only adds members, which are written as they are needed. The log must be empty.
    private func upgradeFromFormat1() throws {
        try database.eraseOldRows()
        try database.transaction {
            for statement in Self.tablesOfFormat2 { try database.execute(statement) }
            try database.execute("PRAGMA user_version = 2")
        }
    }

    private func emptyLog() throws {
        try database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        // Pages in memory still have the old rows, and would bring them back into the log.
        try database.execute("PRAGMA shrink_memory")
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
    private static func connectForReading(to path: String) throws -> SQLite {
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
