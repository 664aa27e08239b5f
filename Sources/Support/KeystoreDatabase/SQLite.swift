internal import CKeystoreSQLite
internal import CKeystoreSQLitePages
import Glibc
import KeystorePOSIX

/// A connection to an SQLite file, for one thread at a time.
package final class SQLite {
    private let handle: OpaquePointer
    private var prepared: [String: OpaquePointer] = [:]
    private var isInTransaction: Bool = false

    /// Opens a file that exists; an empty one is an empty database. Until `allowCheckpointOnClose`, closing leaves the
    /// file as it was found.
    package convenience init(path: String) throws(DatabaseError) {
        // A name that starts with "file:" would be read as a URI.
        try self.init(name: path.utf8.first == UInt8(ascii: "/") ? path : "./" + path, flags: SQLITE_OPEN_READWRITE)
    }

    /// Reads a file on a disk that takes no writes, where SQLite can neither make a write-ahead log nor lock the file
    /// for one. Nobody may change it meanwhile.
    package convenience init(readingUnlocked path: String, hasLog: Bool) throws(DatabaseError) {
        let escaped = path.utf8.map { "%" + String($0 >> 4, radix: 16) + String($0 & 15, radix: 16) }.joined()
        try self.init(
            name: "file:\(escaped)?\(hasLog ? "vfs=unix-none" : "immutable=1")",
            flags: SQLITE_OPEN_READONLY | SQLITE_OPEN_URI)
        // In any other mode the log needs shared memory.
        try execute("PRAGMA locking_mode = EXCLUSIVE")
    }

    /// A copy of another database, in memory.
    package convenience init(copying other: SQLite) throws(DatabaseError) {
        try self.init(name: ":memory:", flags: SQLITE_OPEN_READWRITE)
        try execute("PRAGMA temp_store = MEMORY")
        guard let backup = sqlite3_backup_init(handle, "main", other.handle, "main") else {
            throw failure(sqlite3_errcode(handle))
        }
        let code = sqlite3_backup_step(backup, -1)
        try check(sqlite3_backup_finish(backup))
        guard code == SQLITE_DONE else { throw failure(code) }
    }

    private init(name: String, flags: Int32) throws(DatabaseError) {
        var handle: OpaquePointer?
        let code = sqlite3_open_v2(name, &handle, flags | SQLITE_OPEN_NOMUTEX, nil)
        guard code == SQLITE_OK, let handle else {
            sqlite3_close(handle)
            throw DatabaseError(code: code, message: String(cString: sqlite3_errstr(code)))
        }
        self.handle = handle
        // Whoever edits the file must not get to run SQL in this process.
        try check(shim_sqlite3_db_config(handle, SQLITE_DBCONFIG_DEFENSIVE, 1))
        try check(shim_sqlite3_db_config(handle, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0))
        try check(shim_sqlite3_db_config(handle, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0))
        try check(shim_sqlite3_db_config(handle, SQLITE_DBCONFIG_ENABLE_VIEW, 0))
        try check(shim_sqlite3_db_config(handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1))
    }

    deinit {
        for statement in prepared.values { sqlite3_finalize(statement) }
        sqlite3_close(handle)
    }

    /// A file that cannot be opened for writing is opened for reading, for as long as the connection lasts.
    package var isReadOnly: Bool { sqlite3_db_readonly(handle, "main") != 0 }

    /// How many rows this connection has changed since it was opened.
    package var totalChanges: Int { Int(sqlite3_total_changes64(handle)) }

    package func allowCheckpointOnClose() throws(DatabaseError) {
        try check(shim_sqlite3_db_config(handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0))
    }

    /// Waits about 10 s for another connection's lock, unless the call is cancelled.
    package func waitWhenBusy() throws(DatabaseError) {
        let pause: @convention(c) (UnsafeMutableRawPointer?, Int32) -> Int32 = { _, tries in
            guard tries < 2000, !Cancellation.isRequested else { return 0 }
            Clocks.sleep(for: .milliseconds(5))
            return 1
        }
        try check(sqlite3_busy_handler(handle, pause, nil))
    }

    /// Keeps deleted rows out of the database's file from now on, those that rebalancing has copied included.
    package func keepNoOldRows() throws(DatabaseError) {
        // Pages are told apart by their first byte, which would not do for pointer maps or higher page numbers.
        guard try integer("PRAGMA auto_vacuum") == 0, try integer("PRAGMA max_page_count = 33554431") == 33_554_431
        else { throw DatabaseError(.other, "the file has auto_vacuum turned on, or is too large") }
        try execute("PRAGMA secure_delete = ON")
        try checkFile(sqlite_pages_clean_on_write(handle))
    }

    /// Erases the copies that were left before `keepNoOldRows`. It needs no free space, and may be cut short at any point.
    /// No other connection may write meanwhile.
    package func eraseOldRows() throws(DatabaseError) {
        try checkFile(sqlite_pages_clean_now(handle, Int32(clamping: integer("PRAGMA page_size") ?? 0)))
        try execute("PRAGMA shrink_memory")
    }

    /// Runs a statement, and returns the number of rows that the last change touched.
    @discardableResult
    package func execute(_ sql: SQL) throws(DatabaseError) -> Int {
        _ = try rows(sql)
        return Int(sqlite3_changes(handle))
    }

    package func rows(_ sql: SQL) throws(DatabaseError) -> [Row] {
        var rows: [Row] = []
        try run(sql) {
            rows.append($0)
            return true
        }
        return rows
    }

    /// Holds one row at a time. `body` may run other statements, and change other tables.
    package func forEachRow(_ sql: SQL, _ body: (Row) throws -> Void) throws {
        var failure: (any Error)?
        try run(sql) { row in
            do { try body(row) } catch { failure = error }
            return failure == nil
        }
        if let failure { throw failure }
    }

    /// `visit` says whether to go on.
    private func run(_ sql: SQL, _ visit: (Row) -> Bool) throws(DatabaseError) {
        // After some errors SQLite rolls back by itself, and would commit each further statement on its own.
        guard !isInTransaction || sqlite3_get_autocommit(handle) == 0 else {
            throw DatabaseError(.other, "the transaction was broken off")
        }
        errno = 0
        let statement = try prepare(sql.text)
        defer {
            sqlite3_reset(statement)
            sqlite3_clear_bindings(statement)
            // Some pragmas take effect as they are prepared, and so cannot be kept.
            if sql.text.utf8.starts(with: "PRAGMA".utf8) { sqlite3_finalize(prepared.removeValue(forKey: sql.text)) }
        }
        for (index, value) in zip((1 as Int32)..., sql.parameters) { try check(bind(value, at: index, of: statement)) }
        while case let code = sqlite3_step(statement), code != SQLITE_DONE {
            guard code == SQLITE_ROW else { throw failure(code) }
            guard visit(Row(values: (0..<sqlite3_column_count(statement)).map { column($0, of: statement) })) else {
                return
            }
        }
    }

    /// The first column of the first row.
    package func integer(_ sql: SQL) throws(DatabaseError) -> Int? { try rows(sql).first?.integer(0) }

    /// Keeps all of `body`'s changes, or none.
    package func transaction<Result>(_ body: () throws -> Result) throws -> Result {
        try execute("BEGIN IMMEDIATE")
        isInTransaction = true
        defer { isInTransaction = false }
        do {
            let result = try body()
            try execute("COMMIT")
            return result
        } catch {
            // A failed COMMIT may leave the transaction open or not. Either way the first error is the one to report.
            _ = try? execute("ROLLBACK")
            throw error
        }
    }

    private func prepare(_ text: String) throws(DatabaseError) -> OpaquePointer {
        if let statement = prepared[text] { return statement }
        var statement: OpaquePointer?
        try check(sqlite3_prepare_v2(handle, text, -1, &statement, nil))
        guard let statement else { throw DatabaseError(code: SQLITE_MISUSE, message: "an empty statement") }
        prepared[text] = statement
        return statement
    }

    private func bind(_ value: SQL.Value, at index: Int32, of statement: OpaquePointer) -> Int32 {
        switch value {
        case .null: sqlite3_bind_null(statement, index)
        case .integer(let number): sqlite3_bind_int64(statement, index, Int64(number))
        case .text(let text): shim_sqlite3_bind_text(statement, index, text, text.utf8.count)
        case .blob(let bytes): shim_sqlite3_bind_blob(statement, index, bytes, bytes.count)
        }
    }

    private func column(_ index: Int32, of statement: OpaquePointer) -> SQL.Value {
        let type = sqlite3_column_type(statement, index)
        if type == SQLITE_INTEGER { return .integer(Int(sqlite3_column_int64(statement, index))) }
        guard type == SQLITE_TEXT || type == SQLITE_BLOB else { return .null }
        let bytes = UnsafeRawBufferPointer(
            start: sqlite3_column_blob(statement, index), count: Int(sqlite3_column_bytes(statement, index)))
        return type == SQLITE_TEXT ? .text(String(decoding: bytes, as: UTF8.self)) : .blob(Array(bytes))
    }

    private func check(_ code: Int32) throws(DatabaseError) {
        guard code == SQLITE_OK else { throw failure(code) }
    }

    /// For a code that comes from below the connection, which so has no message for it.
    private func checkFile(_ code: Int32) throws(DatabaseError) {
        guard code != SQLITE_OK else { return }
        throw DatabaseError(code: code, message: String(cString: sqlite3_errstr(code)), cause: errno)
    }

    private func failure(_ code: Int32) -> DatabaseError {
        // sqlite3_system_errno is not set by a COMMIT that fails.
        let cause = errno
        return DatabaseError(code: code, message: String(cString: sqlite3_errmsg(handle)), cause: cause)
    }
}
