internal import CPostgreSQL
import Glibc
import KeystoreDatabase
import KeystorePOSIX

/// A connection through libpq. Parameters and results travel in binary form.
final class PostgreSQL: Connection {
    /// From the catalog `pg_type`.
    private enum TypeID {
        static let bytes: Oid = 17
        static let integer: Oid = 20
        static let text: Oid = 25
    }

    /// For each statement. The server's own limits are shorter, so this one ends only the wait for a frozen server.
    private static let replySeconds: Int = 15
    /// libpq can leave the end of a TLS record in OpenSSL's buffer, of which the socket shows nothing.
    private static let pollInterval: Duration = .milliseconds(100)

    private let handle: OpaquePointer

    init(url: String) throws(DatabaseError) {
        // What the URL sets takes precedence over the settings before it.
        let settings = [
            ("connect_timeout", "5"), ("tcp_user_timeout", "15000"), ("keepalives_idle", "10"),
            ("fallback_application_name", "devicebind-server"), ("dbname", url), ("client_encoding", "UTF8"),
            ("target_session_attrs", "read-write"),
        ]
        let made = Self.lending(settings.map { Array($0.0.utf8) } + [nil]) { names in
            Self.lending(settings.map { Array($0.1.utf8) } + [nil]) { PQconnectdbParams(names, $0, 1) }
        }
        guard let made else { throw DatabaseError(.other, "libpq is out of memory") }
        handle = made
        guard PQstatus(handle) == CONNECTION_OK, PQsetnonblocking(handle, 1) == 0 else { throw failure(nil) }
        PQsetNoticeProcessor(handle, { _, _ in }, nil)
        // An instance that hangs must not hold its locks for ever, and a reply must not come before its commit is safe.
        try execute(
            """
            SELECT set_config('lock_timeout', '10s', false), set_config('statement_timeout', '12s', false),
                set_config('idle_in_transaction_session_timeout', '10s', false),
                set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), false)
            """)
    }

    deinit { PQfinish(handle) }

    /// Nil for a URL that libpq cannot read.
    static func settings(in url: String) -> [String: String]? {
        guard let options = PQconninfoParse(url, nil) else { return nil }
        defer { PQconninfoFree(options) }
        var settings: [String: String] = [:]
        var next = options
        while let keyword = next.pointee.keyword {
            settings[String(cString: keyword)] = next.pointee.val.map { String(cString: $0) }
            next += 1
        }
        return settings
    }

    var rowLock: SQL { " FOR UPDATE" }

    /// The server writes to an idle connection only as it ends it.
    var isUsable: Bool {
        guard PQtransactionStatus(handle) == PQTRANS_IDLE, !isReadOnly else { return false }
        return !socket.canBeRead
    }

    func rows(_ sql: SQL) throws(DatabaseError) -> [Row] {
        let result = try run(sql)
        defer { PQclear(result) }
        guard !isReadOnly else { throw DatabaseError(.other, "PostgreSQL no longer takes writes") }
        return (0..<PQntuples(result)).map { row in
            Row(values: (0..<PQnfields(result)).map { Self.value(in: result, row, $0) })
        }
    }

    @discardableResult
    func execute(_ sql: SQL) throws(DatabaseError) -> Int {
        let result = try run(sql)
        defer { PQclear(result) }
        return Int(String(cString: PQcmdTuples(result))) ?? 0
    }

    func transaction<Result>(_ body: () throws -> Result) throws -> Result {
        try execute("BEGIN ISOLATION LEVEL READ COMMITTED")
        do {
            let result = try body()
            // After a failed statement, COMMIT would roll back and report success.
            guard PQtransactionStatus(handle) == PQTRANS_INTRANS else {
                throw DatabaseError(.other, "the transaction was broken off")
            }
            try execute("COMMIT")
            return result
        } catch {
            _ = try? execute("ROLLBACK")
            throw error
        }
    }

    func lock(_ lock: NamedLock) throws(DatabaseError) { try execute("SELECT pg_advisory_xact_lock(\(lock.rawValue))") }

    private func run(_ sql: SQL) throws(DatabaseError) -> OpaquePointer {
        let text = sql.text.split(separator: "?", omittingEmptySubsequences: false).enumerated()
            .map { $0 == 0 ? String($1) : "$\($0)\($1)" }.joined()
        let parameters: [(type: Oid, bytes: [UInt8]?)] = sql.parameters.map { value in
            switch value {
            case .null: (0, nil)
            case .integer(let number): (TypeID.integer, number.bigEndianBytes)
            case .text(let text): (TypeID.text, Array(text.utf8))
            case .blob(let bytes): (TypeID.bytes, bytes)
            }
        }
        let sent = Self.lending(parameters.map(\.bytes)) { values in
            PQsendQueryParams(
                handle, text, Int32(parameters.count), parameters.map(\.type), values,
                parameters.map { Int32(clamping: $0.bytes?.count ?? 0) }, parameters.map { _ in 1 }, 1)
        }
        guard sent == 1 else { throw failure(nil) }
        let deadline = Clocks.monotonic + .seconds(Self.replySeconds)
        var last: OpaquePointer?
        defer { PQclear(last) }
        // A commit can still fail after the statement's own result.
        while PQstatus(handle) == CONNECTION_OK, let next = try nextResult(by: deadline) {
            PQclear(last)
            last = next
        }
        guard [PGRES_COMMAND_OK, PGRES_TUPLES_OK].contains(PQresultStatus(last)), let result = last.take() else {
            throw failure(last)
        }
        return result
    }

    /// Nil once the server is ready for the next statement.
    private func nextResult(by deadline: Duration) throws(DatabaseError) -> OpaquePointer? {
        while true {
            let unsent = PQflush(handle)
            guard unsent >= 0 else { throw failure(nil) }
            if unsent == 0, PQisBusy(handle) == 0 { return PQgetResult(handle) }
            guard Clocks.monotonic < deadline else {
                // The connection stays busy, so nothing more is sent on it, and a server that wakes rolls back.
                shutdown(socket.number, Int32(SHUT_RDWR))
                throw DatabaseError(.busy, "PostgreSQL did not answer in \(Self.replySeconds) s")
            }
            let interests: [Poll.Interest] = unsent == 0 ? [.input] : [.input, .output]
            _ = try? Poll.wait(for: interests.map { (socket, $0) }, until: Clocks.monotonic + Self.pollInterval)
            guard PQconsumeInput(handle) == 1 else { throw failure(nil) }
        }
    }

    /// A primary can be made read-only under an open connection. From version 14 on it says so with its next reply.
    private var isReadOnly: Bool {
        PQparameterStatus(handle, "default_transaction_read_only").map { String(cString: $0) } == "on"
    }

    private var socket: Descriptor { Descriptor(borrowing: PQsocket(handle), name: "PostgreSQL") }

    /// The primary message alone, since the details quote values.
    private func failure(_ result: OpaquePointer?) -> DatabaseError {
        let primary = PQresultErrorField(result, Int32(UInt8(ascii: "M")))
        let message = String(cString: primary ?? PQerrorMessage(handle))
        return DatabaseError(.other, String(message.prefix { !$0.isNewline }))
    }

    private static func value(in result: OpaquePointer, _ row: Int32, _ column: Int32) -> SQL.Value {
        guard PQgetisnull(result, row, column) == 0 else { return .null }
        let bytes = UnsafeRawBufferPointer(
            start: PQgetvalue(result, row, column), count: Int(PQgetlength(result, row, column)))
        return switch PQftype(result, column) {
        case TypeID.integer: .integer(bytes.reduce(0) { $0 << 8 | Int($1) })
        case TypeID.text: .text(String(decoding: bytes, as: UTF8.self))
        case TypeID.bytes: .blob(Array(bytes))
        default: .null
        }
    }

    /// Lends each value as a C string.
    private static func lending<Result>(_ values: [[UInt8]?], _ body: ([UnsafePointer<CChar>?]) -> Result) -> Result {
        let joined: [CChar] = values.flatMap { ($0 ?? []).map(CChar.init(truncatingIfNeeded:)) + [0] }
        return joined.withUnsafeBufferPointer { buffer in
            var offset = 0
            return body(
                values.map { value in
                    defer { offset += (value?.count ?? 0) + 1 }
                    return value == nil ? nil : buffer.baseAddress?.advanced(by: offset)
                })
        }
    }
}
