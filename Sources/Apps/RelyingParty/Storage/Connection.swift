import Glibc
import KeystoreDatabase
import KeystorePOSIX

/// A connection to either database, for one thread at a time.
protocol Connection: AnyObject {
    /// Ends a `SELECT` whose rows no other transaction may change until this one ends.
    var rowLock: SQL { get }
    /// False once it should be replaced.
    var isUsable: Bool { get }

    func rows(_ sql: SQL) throws(DatabaseError) -> [Row]
    /// Returns the number of rows that it changed.
    @discardableResult
    func execute(_ sql: SQL) throws(DatabaseError) -> Int
    /// Keeps all of `body`'s changes, durably, or none.
    func transaction<Result>(_ body: () throws -> Result) throws -> Result
    /// Has other transactions that ask for the same lock wait until this one ends.
    func lock(_ lock: NamedLock) throws(DatabaseError)
}

/// For what is not one row. The numbers are arbitrary: "devbind" and "machine" in ASCII.
enum NamedLock: Int {
    case schema = 0x64_6576_6269_6E64
    case machines = 0x6D_6163_6869_6E65
}

/// A transaction here locks the whole file.
extension SQLite: Connection {
    var rowLock: SQL { "" }
    var isUsable: Bool { true }

    func lock(_: NamedLock) {}

    /// Makes the file if it is not there.
    static func openForServer(_ path: String) throws -> SQLite {
        if try Files.status(of: path) == nil { try createFile(at: path) }
        var link = stat()
        guard lstat(path, &link) != 0 || link.st_mode & S_IFMT != S_IFLNK || [0, geteuid()].contains(link.st_uid) else {
            throw SetupError(
                "\(path) is another user's link, which is not followed", nextStep: "Give the file's own path.")
        }
        let database = try SQLite(path: path)
        try database.execute("PRAGMA busy_timeout = 5000")
        try database.useWriteAheadLog()
        try database.execute("PRAGMA synchronous = FULL")
        try database.execute("PRAGMA foreign_keys = ON")
        try database.keepNoOldRows()
        try database.allowCheckpointOnClose()
        // A read makes the log. SQLite syncs its name too, but takes no notice if that fails.
        try database.execute("PRAGMA user_version")
        try Files.synchronizeIfAble(Files.parent(of: path))
        return database
    }

    /// Of two that switch a new file at once, SQLite fails one without waiting, lest they wait for each other.
    private func useWriteAheadLog() throws(DatabaseError) {
        let deadline = Clocks.monotonic + Limits.timeout
        while true {
            do {
                try execute("PRAGMA journal_mode = WAL")
                return
            } catch {
                guard error.kind == .busy, Clocks.monotonic < deadline else { throw error }
                Clocks.sleep(for: .milliseconds(10))
            }
        }
    }

    /// Root may add the first identity before the service, which owns the folder, has ever run.
    private static func createFile(at path: String) throws(SystemError) {
        try Files.makeFolder(Files.parent(of: path), mode: 0o700)
        let file: Descriptor
        do {
            // O_EXCL follows no link, by which the folder's owner could have root hand over a file anywhere.
            file = try Descriptor(opening: path, flags: O_RDWR | O_CREAT | O_EXCL)
        } catch {
            guard error.code == EEXIST else { throw error }
            return
        }
        guard geteuid() == 0, let folder = try Files.status(of: Files.parent(of: path)) else { return }
        try systemCall("hand \(path) to its folder's owner") { fchown(file.number, folder.owner, folder.group) }
    }
}

extension Optional {
    /// A column that this program always fills.
    func orDamaged() throws(DatabaseError) -> Wrapped {
        guard let self else { throw DatabaseError(.damaged, "a row is not as this program wrote it") }
        return self
    }
}
