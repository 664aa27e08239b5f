import Foundation
import KeystoreAPI
import KeystoreDatabase
import KeystorePOSIX
import Testing

@testable import KeystoreCore

/// On a copy of a released store. The end-to-end tests kill the daemon at each write of the upgrade.
struct MigrationTests {
    private static let released = URL(filePath: #filePath).appending(
        path: "../../../Compatibility/fixtures/0.1.0/store-file/state"
    ).standardized

    let bench: Bench
    let path: String

    init() throws {
        bench = try Bench(.file)
        bench.stop()
        path = bench.folder.path + "/state/keystore.db"
        for name in ["keystore.db", "device.key"] {
            try Data(contentsOf: Self.released.appending(path: name)).write(
                to: URL(filePath: "\(bench.folder.path)/state/\(name)"))
        }
    }

    /// Stops the daemon, which holds the file's lock.
    @discardableResult
    private func sql(_ statement: SQL) throws -> [Row] {
        bench.stop()
        let database = try SQLite(path: path)
        try database.allowCheckpointOnClose()
        return try database.rows(statement)
    }

    /// Whether each key is sound, by its owner and alias.
    private func survey() throws -> [String: Bool] {
        try bench.restart()
        return try bench.core.store.read(for: .user(0)) { tables in
            try tables.database.rows("SELECT \(RecordRow.columns), owner FROM keys").reduce(into: [:]) { all, columns in
                let row = RecordRow(columns, of: columns.text(5).flatMap(Owner.init) ?? .user(.max))
                all["\(row.owner) \(row.alias)"] = try row.verified(by: tables.deviceKey) != nil
            }
        }
    }

    @Test func everyKeyKeepsItsFactsAndItsSecret() throws {
        let content: SQL = "SELECT owner || alias || facts || hex(secret) FROM keys ORDER BY 1"
        let before = try sql(content).map { $0.text(0) }
        #expect(try survey().count(where: \.value) == before.count && before.count > 10)
        #expect(try sql(content).map { $0.text(0) } == before)
        #expect(try sql("PRAGMA user_version").first?.integer(0) == Migration.latest)
    }

    @Test func eachUIDWithKeysIsClaimedOnce() throws {
        let uids = Set(try sql("SELECT owner FROM keys").compactMap { $0.text(0).flatMap(Owner.init)?.uid })
        try #require(uids.count > 1)
        for name in ["first", "second"] {
            bench.machine.state.withLock { state in
                for uid in uids { state.accounts[uid] = name }
            }
            try bench.restart()
            let names = try bench.core.store.read(for: .user(0)) { try $0.accountNames() }
            #expect(uids.allSatisfy { names[$0] == "first" })
        }
    }

    @Test func anUpgradedStoreHasTheSchemaOfANewOne() throws {
        let schemas = try [bench, Bench(.file)].map { bench in
            try bench.restart()
            return try bench.core.store.read(for: .user(0)) {
                try $0.database.rows("SELECT sql FROM sqlite_schema ORDER BY name").map {
                    $0.text(0)?.filter { !$0.isWhitespace }
                }
            }
        }
        #expect(schemas[0] == schemas[1])
    }

    @Test(arguments: [
        "facts = json_remove(facts, '$.policy.accessibility')" as SQL, "alias = alias || CAST(x'ff00' AS TEXT)",
        "owner = 'uid:4242'",
    ])
    func anEditToTheOldStoreIsNotGivenANewTag(edit: SQL) throws {
        try sql("UPDATE keys SET \(edit) WHERE tag = (SELECT min(tag) FROM keys)")
        #expect(try survey().count { !$0.value } == 1)
    }

    /// Unlike an edit through SQL, this leaves the table out of order.
    @Test func aFlippedBitInANameCostsThatKeyAlone() throws {
        let names = try sql("SELECT CAST(owner || alias || '{' AS BLOB) FROM keys").compactMap { $0.blob(0) }
        let released = try Data(contentsOf: URL(filePath: path))
        for name in names {
            var damaged = released
            // The file also has stale copies of some rows.
            for range in released.ranges(of: name) { damaged[range.lowerBound + 1] ^= 0x08 }
            bench.stop()
            try damaged.write(to: URL(filePath: path))
            #expect(try survey().count(where: \.value) == names.count - 1)
        }
    }

    @Test(arguments: [true, false]) func theVersionAloneProvesNothing(isUpgraded: Bool) throws {
        if isUpgraded { try bench.restart() }
        try sql("PRAGMA user_version = \(constant: isUpgraded ? 1 : 2)")
        let before = try Data(contentsOf: URL(filePath: path))
        try bench.restart()
        let refusal = try #require(failure { _ = try bench.core })
        #expect(refusal.description.contains("it says format"))
        bench.stop()
        #expect(try Data(contentsOf: URL(filePath: path)) == before)
    }
}
