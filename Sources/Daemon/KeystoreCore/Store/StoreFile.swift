import Cryptography
import Database
import Glibc
import KeystoreAPI
import POSIX

/// The SQLite file of a store: its format version, its schema and its tie to a backend.
struct StoreFile {
    /// "kstd".
    private static let applicationID: Int = 0x6B73_7464
    private static let version: Int = 1

    private static let schema: [SQL] = [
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
    ]

    let database: SQLite
    let backend: BackendKind
    /// What `Backend.open` needs.
    let binding: [UInt8]
    private let tag: [UInt8]

    /// Writes a new, empty store, and closes it. It is left to delete the NV indices in `orphans`.
    static func create(at path: String, on backend: BackendKind, _ binding: Binding, orphans: [[UInt8]]) throws {
        _ = try Descriptor(opening: path, flags: O_WRONLY | O_CREAT | O_EXCL, mode: 0o600)
        let deviceKey: DeviceKey = try DeviceKey(binding.deviceKey)
        let tag: [UInt8] = try deviceKey.tag("store", Array(backend.rawValue.utf8), binding.record)
        let checksum: [UInt8] = try HashFunction.sha256.hash(binding.record)
        let database: SQLite = try connect(to: path)
        try database.transaction {
            try database.execute("PRAGMA application_id = \(constant: applicationID)")
            try database.execute("PRAGMA user_version = \(constant: version)")
            for statement in schema { try database.execute(statement) }
            try Tables(database: database, deviceKey: deviceKey, cache: KeyCache()).inheritGuards(orphans)
            try database.execute(
                "INSERT INTO store VALUES (\(backend.rawValue), \(binding.record), \(checksum), \(tag))")
        }
    }

    /// Reads the store's header. Nothing is written before `unlock` has succeeded.
    init(at path: String) throws {
        // SQLite takes an empty file for a new database, and deletes the log beside it.
        guard try Files.status(of: path)?.size ?? 0 >= 512 else { throw Problem.damaged("\(path) is cut short") }
        database = try Self.connect(to: path)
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
        (self.backend, self.binding, self.tag) = (backend, binding, tag)
    }

    /// Checks that `key` is this store's, and readies the file for writing.
    func unlock(with key: DeviceKey) throws {
        guard try key.tag("store", Array(backend.rawValue.utf8), binding).equalsInConstantTime(tag) else {
            throw KeystoreError.backendUnavailable(
                reason: "The device key does not match the store: one of them is damaged, or belongs to another store. "
                    + "Restore both from one backup, or \(Problem.startAgain)")
        }
        try database.execute("PRAGMA journal_mode = WAL")
        try database.allowCheckpointOnClose()
    }

    private static func connect(to path: String) throws -> SQLite {
        let database: SQLite = try SQLite(path: path)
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
