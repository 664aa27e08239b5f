import Foundation
import KeystoreDatabase
import TestSupport
import Testing

struct SQLiteTests {
    let folder: TemporaryFolder
    let database: SQLite

    init() throws {
        folder = try TemporaryFolder()
        try Data().write(to: URL(fileURLWithPath: folder.path + "/db"))
        database = try SQLite(path: folder.path + "/db")
        try database.execute("CREATE TABLE t (value UNIQUE)")
    }

    @Test(arguments: ["'); DROP TABLE t; --", "' OR '1'='1", "?", "a\0b", ""])
    func interpolatedTextStaysText(text: String) throws {
        try database.execute("INSERT INTO t VALUES ('other'), (\(text))")
        let condition: SQL = "value = \(text)"
        #expect(try database.rows("SELECT value FROM t WHERE \(condition)").map { $0.text(0) } == [text])
        #expect(try database.integer("SELECT count(*) FROM t") == 2)
    }

    @Test func valuesKeepTheirTypes() throws {
        let (empty, nothing): ([UInt8], Int?) = ([], nil)
        let row = try #require(try database.rows("SELECT \(Int.min), \(empty), \(nothing)").first)
        #expect(row.integer(0) == Int.min)
        #expect(row.blob(1) == [])
        #expect(row.integer(2) == nil)
        #expect(row.text(0) == nil)
        #expect(row.blob(9) == nil)
    }

    @Test func aFailedTransactionLeavesNothingAndTheNextCommits() throws {
        #expect(throws: DatabaseError.self) {
            try database.transaction { for _ in 0..<2 { try database.execute("INSERT INTO t VALUES (1)") } }
        }
        #expect(throws: CancellationError.self) {
            try database.transaction {
                try database.execute("INSERT INTO t VALUES (2)")
                throw CancellationError()
            }
        }
        _ = try database.transaction { try database.execute("INSERT INTO t VALUES (3)") }
        #expect(try SQLite(path: folder.path + "/db").rows("SELECT value FROM t").map { $0.integer(0) } == [3])
    }

    @Test func nothingRunsInATransactionThatSQLiteHasRolledBack() throws {
        let error = #expect(throws: DatabaseError.self) {
            try database.transaction {
                try database.execute("INSERT INTO t VALUES (1)")
                _ = try? database.execute("INSERT OR ROLLBACK INTO t VALUES (1)")
                try database.execute("INSERT INTO t VALUES (2)")
            }
        }
        #expect(error?.kind == .other)
        #expect(try database.integer("SELECT count(*) FROM t") == 0)
    }

    @Test func aCommitThatAReaderBlocksLeavesNothingAndTheNextCommits() throws {
        let reader = try SQLite(path: folder.path + "/db")
        try reader.execute("BEGIN")
        try reader.execute("SELECT * FROM t")
        let error = #expect(throws: DatabaseError.self) {
            try database.transaction { try database.execute("INSERT INTO t VALUES (1)") }
        }
        #expect(error?.kind == .busy)
        try reader.execute("ROLLBACK")
        _ = try database.transaction { try database.execute("INSERT INTO t VALUES (2)") }
        #expect(try reader.rows("SELECT value FROM t").map { $0.integer(0) } == [2])
    }

    @Test func aTriggerInTheFileDoesNotRun() throws {
        try database.execute("CREATE TRIGGER planted AFTER INSERT ON t BEGIN DELETE FROM t; END")
        try database.execute("INSERT INTO t VALUES (1)")
        #expect(try database.integer("SELECT count(*) FROM t") == 1)
    }

    @Test func tellsADamagedFileFromAMissingOne() throws {
        try Data(repeating: 7, count: 4096).write(to: URL(fileURLWithPath: folder.path + "/junk"))
        for (name, kind) in [("/junk", DatabaseError.Kind.damaged), ("/missing", .denied)] {
            let error = #expect(throws: DatabaseError.self) {
                try SQLite(path: folder.path + name).rows("SELECT * FROM sqlite_schema")
            }
            #expect(error?.kind == kind)
        }
    }
}
