import KeystoreAttestation
import KeystoreCryptography
import KeystoreDatabase
import KeystoreDeviceAuthn
import TestSupport
import Testing

@testable import RelyingParty

/// Asks SQLite for its plan before it runs each statement.
private final class Planner: Connection {
    let database: SQLite
    var steps: [String] = []
    let rowLock: SQL = ""
    let isUsable = true

    init(_ database: SQLite) { self.database = database }

    func rows(_ sql: SQL) throws(DatabaseError) -> [Row] {
        try plan(sql)
        return try database.rows(sql)
    }

    func execute(_ sql: SQL) throws(DatabaseError) -> Int {
        try plan(sql)
        return try database.execute(sql)
    }

    func transaction<Result>(_ body: () throws -> Result) throws -> Result { try database.transaction(body) }
    func lock(_: NamedLock) {}

    private func plan(_ sql: SQL) throws(DatabaseError) {
        steps += try database.rows("EXPLAIN QUERY PLAN \(sql)").compactMap { $0.text(3) }
    }
}

@Test func listingAndRevokingAMachineScanNoTable() throws {
    let folder = try TemporaryFolder()
    defer { withExtendedLifetime(folder) {} }
    let database = try SQLite.openForServer(folder.path + "/server.db")
    try Tables(sql: database).migrate()
    let planner = Planner(database)
    let tables = Tables(sql: planner)
    let id = try #require(MachineID(String(repeating: "ab", count: 32)))
    let identity = try Identity(id: UUID(), identifier: "ada", traits: .object([]), password: nil, created: 0)
    let key = try #require(PublicHalf(der: PrivateKey(generatingOn: .p256).publicKey.der))
    let record = try DeviceKey(
        id: KeyID(publicKey: key.der), identity: identity.id, name: "", platform: .linux, verification: .none,
        publicKey: key, chain: [], provenance: Provenance(words: []), machine: id, relaxedUntil: nil, created: 0,
        lastLogin: 0)
    #expect(try [tables.insert(identity), tables.insert(record)] == [true, true])

    try tables.addTenant(identity.id, to: id)
    try tables.save(Machine(id: id, name: "laptop", state: .listed))
    for name in [nil, "laptop"] {
        #expect(try tables.machines(named: name, after: nil, limit: 10).map(tables.withKeys).map(\.keys.count) == [1])
    }
    #expect(try [id.text, "laptop"].map { try MachineList.revoke($0, in: tables).keys } == [1, 0])
    #expect(planner.steps.filter { $0.hasPrefix("SCAN") } == [])
    for table in ["machines", "tenants", "keys", "sessions", "cookies", "links", "invitations"] {
        #expect(planner.steps.contains { $0.hasPrefix("SEARCH \(table) ") }, "\(table)")
    }
}
