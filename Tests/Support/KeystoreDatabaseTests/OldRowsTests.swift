import Foundation
import KeystoreDatabase
import TestSupport
import Testing

/// Rows of mixed sizes in random order make SQLite rebalance, which leaves copies behind.
struct OldRowsTests {
    enum Remedy { case none, fromTheStart, afterwards }

    @Test(arguments: [Remedy.none, .fromTheStart, .afterwards])
    func aDeletedRowLeavesTheFile(remedy: Remedy) throws {
        let folder = try TemporaryFolder()
        let file = URL(fileURLWithPath: folder.path + "/db")
        try Data().write(to: file)
        let database = try SQLite(path: file.path)
        try database.execute("PRAGMA secure_delete = ON")
        if remedy == .fromTheStart { try database.keepNoOldRows() }
        try database.execute("CREATE TABLE t (name INTEGER PRIMARY KEY, secret TEXT, padding BLOB) WITHOUT ROWID")
        var random = SeededGenerator(seed: 1)
        try database.transaction {
            for number in 0..<2000 {
                let size = number % 100 == 0 ? 9000 : random.number(below: 600)
                let secret = (number % 2 == 0 ? "kept" : "doomed") + String(number)
                let padding = [UInt8](repeating: 13, count: size)
                try database.execute("INSERT INTO t VALUES (\(random.number(below: 1 << 40)), \(secret), \(padding))")
            }
        }
        let kept: SQL = "SELECT secret, padding FROM t WHERE secret LIKE 'kept%' ORDER BY name"
        let before = try database.rows(kept).map { $0.blob(1) }
        try database.execute("DELETE FROM t WHERE secret LIKE 'doomed%'")
        if remedy == .afterwards { try database.eraseOldRows() }

        #expect(try (Data(contentsOf: file).range(of: Data("doomed".utf8)) != nil) == (remedy == .none))
        let reopened = try SQLite(path: file.path)
        #expect(try reopened.rows("PRAGMA integrity_check").first?.text(0) == "ok")
        #expect(try reopened.rows(kept).map { $0.blob(1) } == before)
    }
}
