import Glibc
import KeystoreDatabase
import KeystoreJSON
import KeystorePOSIX
import KeystoreText

/// A vault's SQLite file, for one thread at a time. `docs/formats.md` describes it.
///
/// The file and the keystore cannot change together, so the file leads: it lists a key before the keystore makes it,
/// and until it is known to be gone. A listed key that no wrapper names is deleted at the next chance.
final class VaultFile {
    /// "ksvt".
    private static let applicationID: Int = 0x6B73_7674
    /// Format 2 adds optional members to the header, so the one step from format 1 is the first `change`.
    private static let version: Int = 2
    private static let schema: [SQL] = [
        "CREATE TABLE header (record TEXT NOT NULL) STRICT",
        "CREATE TABLE wrappers (factor TEXT PRIMARY KEY, record TEXT NOT NULL) STRICT",
        "CREATE TABLE aliases (alias TEXT PRIMARY KEY) STRICT",
        """
        CREATE TABLE objects (
            id BLOB PRIMARY KEY, lookup BLOB NOT NULL UNIQUE, shelf TEXT NOT NULL, kind TEXT NOT NULL,
            name BLOB NOT NULL, key BLOB NOT NULL
        ) STRICT, WITHOUT ROWID
        """,
        "CREATE INDEX objects_by_shelf ON objects (shelf)",
        """
        CREATE TABLE fields (
            object BLOB NOT NULL, lookup BLOB NOT NULL, name BLOB NOT NULL, value BLOB NOT NULL,
            PRIMARY KEY (object, lookup)
        ) STRICT
        """,
        "CREATE TABLE trash (id BLOB PRIMARY KEY) STRICT",
    ]

    let folder: String
    let database: SQLite
    /// Where it lies now.
    let location: Header.Location
    /// As of the last transaction.
    private(set) var header: Header

    private var path: String { Self.path(in: folder) }
    var documents: String { "\(folder)/documents" }

    /// Nil if there is none.
    init?(in folder: String) throws {
        guard let status = try Files.status(of: Self.path(in: folder)) else { return nil }
        self.folder = folder
        database = try Self.connect(to: Self.path(in: folder))
        location = Header.Location(folder: folder, file: "\(status.device):\(status.inode)")
        guard try database.integer("PRAGMA application_id") == Self.applicationID,
            let version = try database.integer("PRAGMA user_version")
        else { throw VaultError.damaged(reason: "vault.db is not a vault") }
        guard version <= Self.version else { throw VaultError.newerFormat(version: version) }
        header = try Self.header(in: database)
    }

    /// The file appears whole. Call it inside `exclusively`, with no draft there.
    static func create(_ header: Header, in folder: String) throws -> VaultFile {
        let draft = draft(in: folder)
        try Files.remove(path(in: folder) + "-journal")
        _ = try Descriptor(opening: draft, flags: O_WRONLY | O_CREAT | O_EXCL)
        let database = try connect(to: draft)
        try database.transaction {
            try database.execute("PRAGMA application_id = \(constant: applicationID)")
            try database.execute("PRAGMA user_version = \(constant: version)")
            for statement in schema { try database.execute(statement) }
            try database.execute("INSERT INTO header VALUES (\(header.json.text))")
        }
        try Files.move(draft, to: path(in: folder))
        try Files.synchronize(folder)
        guard let file = try VaultFile(in: folder) else { throw VaultError.notEnrolled }
        return file
    }

    static func hasDraft(in folder: String) throws -> Bool { try Files.status(of: draft(in: folder)) != nil }

    /// Call it inside `exclusively`.
    static func removeDraft(in folder: String) throws {
        for suffix in ["-journal", ""] { try Files.remove(draft(in: folder) + suffix) }
    }

    /// Holds the folder's lock, which whoever makes or retires keystore keys must.
    static func exclusively<Value>(
        in folder: String, waiting timeout: Duration = .seconds(10), _ work: () throws -> Value
    ) throws -> Value {
        let handle = try Descriptor(opening: folder, flags: O_RDONLY | O_DIRECTORY)
        defer { withExtendedLifetime(handle) {} }
        guard try handle.lock(waiting: timeout) else {
            try Cancellation.check()
            throw VaultError.busy
        }
        return try work()
    }

    static func absolute(_ path: String) throws -> String {
        guard !path.isEmpty, !path.utf8.contains(0) else {
            throw VaultError.invalidArgument(reason: "the folder's path is empty")
        }
        // The folder may not exist, and must get the same name then.
        guard let resolved = realpath(path, nil) else {
            guard errno == ENOENT, let name = path.split(separator: "/").last, name != "." else {
                throw SystemError("find \(path)")
            }
            let parent = try absolute(Files.parent(of: path))
            return "\(parent == "/" ? "" : parent)/\(name)"
        }
        defer { free(resolved) }
        return String(cString: resolved)
    }

    /// Sees one state throughout.
    func reading<Value>(_ work: () throws -> Value) throws -> Value {
        try database.execute("BEGIN")
        defer { _ = try? database.execute("ROLLBACK") }
        header = try Self.header(in: database)
        return try work()
    }

    func writing<Value>(_ work: () throws -> Value) throws -> Value {
        try database.transaction {
            header = try Self.header(in: database)
            return try work()
        }
    }

    /// Makes durable a commit that was stopped at its last step. Do so before destroying what the state before it needs.
    func synchronize() throws { try Files.synchronize(folder) }

    /// Call it inside `writing`.
    func change(_ edit: (inout Header) -> Void) throws {
        edit(&header)
        if try database.integer("PRAGMA user_version") != Self.version {
            try database.eraseOldRows()
            try database.execute("PRAGMA user_version = \(constant: Self.version)")
        }
        try database.execute("UPDATE header SET record = \(header.json.text)")
    }

    /// In the order of `Factor`'s cases.
    func wrappers() throws -> [Wrapper] { try Factor.allCases.compactMap(wrapper(of:)) }

    func wrapper(of factor: Factor) throws -> Wrapper? {
        guard let row = try database.rows("SELECT record FROM wrappers WHERE factor = \(factor.rawValue)").first
        else { return nil }
        let wrapper = try Wrapper(stored: Array((row.text(0) ?? "").utf8))
        guard wrapper.factor == factor else { throw VaultError.damaged(reason: "a wrapper is misplaced") }
        return wrapper
    }

    func save(_ wrapper: Wrapper) throws {
        try database.execute("REPLACE INTO wrappers VALUES (\(wrapper.factor.rawValue), \(wrapper.json.text))")
    }

    func removeWrapper(of factor: Factor) throws {
        try database.execute("DELETE FROM wrappers WHERE factor = \(factor.rawValue)")
    }

    func list(_ alias: String) throws { try database.execute("INSERT OR IGNORE INTO aliases VALUES (\(alias))") }
    func unlist(_ alias: String) throws { try database.execute("DELETE FROM aliases WHERE alias = \(alias)") }

    func strayAliases() throws -> [String] {
        let needed = try wrappers().compactMap(\.alias)
        return try aliases().filter { !needed.contains($0) }
    }

    func aliases() throws -> [String] { try database.rows("SELECT alias FROM aliases").compactMap { $0.text(0) } }

    func path(ofDocument id: [UInt8]) -> String { "\(documents)/\(id.hex)" }

    func putInTrash(_ id: [UInt8]) throws { try database.execute("INSERT OR IGNORE INTO trash VALUES (\(id))") }
    func takeFromTrash(_ id: [UInt8]) throws { try database.execute("DELETE FROM trash WHERE id = \(id)") }

    /// Call it inside `writing`.
    func removeAllEntries() throws {
        try database.execute("INSERT OR IGNORE INTO trash SELECT id FROM objects WHERE kind = 'document'")
        try database.execute("DELETE FROM fields")
        try database.execute("DELETE FROM objects")
        try change { $0.twins = 0 }
    }

    /// Deletes the files of documents that were removed, replaced or never finished.
    ///
    /// Their keys are gone already, so a failure only leaves them to the next call.
    func emptyTrash() {
        guard (try? database.integer("SELECT count(*) FROM trash")) ?? 0 > 0 else { return }
        try? writing {
            try synchronize()
            for id in try database.rows("SELECT id FROM trash").compactMap({ $0.blob(0) }) {
                try Files.remove(path(ofDocument: id))
            }
            if try Files.status(of: documents) != nil { try Files.synchronize(documents) }
            try database.execute("DELETE FROM trash")
        }
    }

    /// Deletes the vault's own files, the index last. The folder may be one in which the user keeps others.
    func deleteFiles() throws {
        if try Files.status(of: documents)?.kind == .folder {
            for name in try Files.list(documents) where Self.isOwnDocument(name) {
                try Files.remove("\(documents)/\(name)")
            }
            try Files.synchronize(documents)
            // It stays if it holds anything else, or is a link.
            rmdir(documents)
        }
        try releaseReserve()
        for file in [path, path + "-journal"] { try Files.remove(file) }
        try synchronize()
    }

    /// An object's id, or the name that `PendingFile` gives one that is not finished.
    private static func isOwnDocument(_ name: String) -> Bool {
        name.hasPrefix(".partial-") || [UInt8](hex: name)?.count == Object.idSize
    }

    private static func path(in folder: String) -> String { "\(folder)/vault.db" }
    private static func draft(in folder: String) -> String { path(in: folder) + ".new" }

    private static func header(in database: SQLite) throws -> Header {
        try Header(stored: Array((try database.rows("SELECT record FROM header").first?.text(0) ?? "").utf8))
    }

    private static func connect(to path: String) throws -> SQLite {
        let database = try SQLite(path: path)
        try database.waitWhenBusy()
        // With a rollback journal, a vault at rest is one file, and no log keeps what was deleted.
        try database.execute("PRAGMA synchronous = EXTRA")
        try database.keepNoOldRows()
        try database.execute("PRAGMA temp_store = MEMORY")
        try database.execute("PRAGMA cell_size_check = ON")
        return database
    }
}
