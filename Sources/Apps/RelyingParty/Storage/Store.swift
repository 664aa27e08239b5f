import KeystoreDatabase
import KeystoreJSON
import KeystorePOSIX

/// The database, through a pool of connections. A thread must not ask for a second while it has one.
///
/// Lock order: a flow, the list of machines, an identity, and then anything that belongs to that identity. Only the
/// holder of the list's lock takes several identities'. Whatever changes an identity or its keys, or adds to its
/// sessions, holds the identity's lock, and so sees them as they are.
package final class Store: Sendable {
    private struct Pool {
        var idle: [any Connection] = []
        var lent: Int = 0
    }

    private let address: DatabaseAddress
    private let pool: Monitor<Pool> = Monitor(Pool())

    /// Brings the schema up to date.
    package init(_ address: DatabaseAddress) throws {
        self.address = address
        do {
            try transaction { try $0.migrate() }
        } catch let error as DatabaseError {
            throw SetupError("cannot use \(address.name): \(error)", nextStep: error.nextStep)
        }
    }

    /// Each statement stands alone.
    func use<Result>(_ body: (Tables) throws -> Result) throws -> Result {
        let taken: (any Connection)?? = pool.wait(until: Clocks.monotonic + Limits.timeout) { pool in
            guard pool.lent < address.connections else { return nil }
            pool.lent += 1
            return .some(pool.idle.popLast())
        }
        guard let idle = taken else { throw DatabaseError(.busy, "no connection came free in time") }
        var kept: (any Connection)?
        defer {
            pool.changeForOne { pool in
                pool.lent -= 1
                if let kept: any Connection { pool.idle.append(kept) }
            }
        }
        let connection = try idle.flatMap { $0.isUsable ? $0 : nil } ?? address.connect()
        kept = connection
        return try body(Tables(sql: connection))
    }

    func transaction<Result>(telling payload: JSON? = nil, _ body: (Tables) throws -> Result) throws -> Result {
        try use { tables in try tables.sql.transaction { try body(Tables(sql: tables.sql, payload: payload)) } }
    }

    /// Has SQLite fold its log into the file. Closing alone does not while another thread holds the connection.
    package func close() {
        if case .sqlite = address { _ = try? use { try $0.sql.execute("PRAGMA wal_checkpoint(TRUNCATE)") } }
        pool.change { $0.idle = [] }
    }
}

/// The statements, which are the same for both databases. Each table's are in a file of their own.
struct Tables {
    let sql: any Connection
    /// Goes to the hooks with each event that is announced.
    var payload: JSON?
    let now: Int = Clocks.wall

    /// Instances' clocks may differ by this much. What is dated later was written while a clock ran ahead, and would
    /// last that much longer if it were believed.
    var latest: Int { now + 300 }
}

extension DatabaseError {
    package var nextStep: String {
        switch kind {
        case .diskFull: "Make room on its disk, and try again."
        case .busy: "Try again when it is less busy."
        case .damaged, .denied, .other:
            "Check that it is this server's database, and that this user can reach and write it."
        }
    }
}
