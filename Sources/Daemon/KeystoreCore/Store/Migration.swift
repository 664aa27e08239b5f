import KeystoreAPI
import KeystoreCryptography
import KeystoreDatabase
import KeystorePOSIX

/// The store's formats, as numbered steps from each to the next. A new store takes them all, so it is like an upgraded one.
///
/// The missing steps run in one transaction, so a kill leaves the old format or the new one. A step authenticates what it
/// reads by the old format's rules before it writes new tags, and gives the same result each time that it is run on the
/// same store. A released step never changes.
enum Migration {
    typealias Step = @Sendable (SQLite, DeviceKey) throws -> Void

    /// The first makes format 1, the second format 2, and so on.
    static let steps: [Step] = [createFormat1, giveRecordsIDs]

    static var latest: Int { steps.count }

    /// Brings a store to the latest format. It writes nothing to one that has it.
    static func upgrade(_ database: SQLite, at path: String, _ key: DeviceKey) throws {
        let header = try StoreHeader(readingFrom: database, at: path)
        try header.check(key)
        guard header.version < latest else { return }
        try database.transaction {
            for step in steps[header.version...] { try step(database, key) }
            try StoreHeader.write(to: database, backend: header.backend, binding: header.binding, key)
        }
    }

    private static func createFormat1(_ database: SQLite, _: DeviceKey) throws {
        let schema: [SQL] = [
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
        for statement in schema { try database.execute(statement) }
    }

    /// Each key gets an id, which its tag then covers and its guard then names. A damaged row keeps its old tag, and so
    /// stays damaged.
    ///
    /// Damage can leave a column that is not text, rows out of order, or two rows with one name. So the old table is read
    /// as bytes, in one pass that looks nothing up, and a sound row wins its name.
    private static func giveRecordsIDs(_ database: SQLite, _ key: DeviceKey) throws {
        func id(owner: [UInt8], alias: [UInt8]) throws -> RecordID {
            RecordID(bytes: Array(try key.tag("id", owner, alias).prefix(RecordID.size)))
        }

        try database.execute("ALTER TABLE keys RENAME TO old_keys")
        try database.execute(
            """
            CREATE TABLE keys (
                owner TEXT NOT NULL, alias TEXT NOT NULL, id BLOB NOT NULL UNIQUE, facts TEXT NOT NULL, secret BLOB NOT NULL,
                tag BLOB NOT NULL, PRIMARY KEY (owner, alias)
            ) STRICT, WITHOUT ROWID
            """)
        try database.forEachRow(
            "SELECT CAST(owner AS BLOB), CAST(alias AS BLOB), CAST(facts AS BLOB), secret, tag FROM old_keys"
        ) { row in
            let owner = row.blob(0) ?? []
            let alias = row.blob(1) ?? []
            let facts = row.blob(2) ?? []
            let secret = row.blob(3) ?? []
            let oldTag = row.blob(4) ?? []
            let id = try id(owner: owner, alias: alias)
            let isSound = try key.tag("key", owner, alias, facts, secret).equalsInConstantTime(oldTag)
            let tag = try isSound ? key.tag("record", id.bytes, owner, alias, facts, secret) : oldTag
            let onConflict: SQL = isSound ? "REPLACE" : "IGNORE"
            try database.execute(
                """
                INSERT OR \(onConflict) INTO keys
                VALUES (CAST(\(owner) AS TEXT), CAST(\(alias) AS TEXT), \(id.bytes), CAST(\(facts) AS TEXT), \(secret), \(tag))
                """)
        }
        try database.execute("DROP TABLE old_keys")

        try database.execute("ALTER TABLE guards ADD COLUMN record BLOB")
        for row in try database.rows(
            "SELECT rowid, CAST(owner AS BLOB), CAST(alias AS BLOB) FROM guards WHERE alias != ''")
        {
            let id = try id(owner: row.blob(1) ?? [], alias: row.blob(2) ?? [])
            try database.execute("UPDATE guards SET record = \(id.bytes) WHERE rowid = \(row.integer(0) ?? 0)")
        }
        try database.execute("ALTER TABLE guards DROP COLUMN alias")

        try database.execute("CREATE TABLE accounts (uid INTEGER PRIMARY KEY, name TEXT) STRICT")
        let owners = try database.rows(
            "SELECT owner FROM keys UNION SELECT owner FROM attestors UNION SELECT 'uid:' || uid FROM users")
        for uid in Set(owners.compactMap { $0.text(0).flatMap(Owner.init)?.uid }) {
            try database.execute("INSERT INTO accounts VALUES (\(Int(uid)), NULL)")
        }
        try database.execute("CREATE TABLE locks (uid INTEGER PRIMARY KEY, boot TEXT NOT NULL) STRICT")
        try database.execute("CREATE TABLE uses (record BLOB PRIMARY KEY, time INTEGER NOT NULL) STRICT, WITHOUT ROWID")
        for column: SQL in ["program TEXT", "pid INTEGER", "new_alias TEXT"] {
            try database.execute("ALTER TABLE events ADD COLUMN \(column)")
        }
        // The large columns come last, so that reading the others touches few pages.
        try database.execute(
            """
            CREATE TABLE secrets (
                owner TEXT NOT NULL, alias TEXT NOT NULL, id BLOB NOT NULL UNIQUE, terms TEXT NOT NULL, tag BLOB NOT NULL,
                facts BLOB NOT NULL, secret BLOB NOT NULL, previous BLOB NOT NULL, UNIQUE (owner, alias)
            ) STRICT
            """)
        try database.execute(
            """
            CREATE TABLE secret_index (owner TEXT, term INTEGER, alias TEXT, PRIMARY KEY (owner, term, alias))
            STRICT, WITHOUT ROWID
            """)
        try database.execute(
            """
            CREATE TABLE copies (
                uid INTEGER NOT NULL, record BLOB NOT NULL, facts BLOB NOT NULL, value BLOB NOT NULL, previous BLOB NOT NULL,
                UNIQUE (uid, record)
            ) STRICT
            """)
        try database.execute("CREATE TABLE kits (uid INTEGER PRIMARY KEY, head TEXT NOT NULL) STRICT")
        try database.execute(
            "CREATE TABLE known_kits (uid INTEGER NOT NULL, event TEXT NOT NULL, head TEXT NOT NULL) STRICT")
    }
}
