import KeystoreDatabase

/// The tables `accounts` and `locks`. Their rows have no tag: whoever can edit them can also take any uid.
extension Tables {
    func accountNames() throws -> [UInt32: String] {
        try database.rows("SELECT uid, name FROM accounts").reduce(into: [:]) { names, row in
            if let uid = row.integer(0).flatMap(UInt32.init(exactly:)) { names[uid] = row.text(1) }
        }
    }

    /// Those from format 1 whose account has not been looked up yet.
    func unclaimedUIDs() throws -> [UInt32] {
        let rows = try database.rows("SELECT uid FROM accounts WHERE name IS NULL")
        return rows.compactMap { $0.integer(0).flatMap(UInt32.init(exactly:)) }
    }

    func hasAccount(_ uid: UInt32) throws -> Bool {
        try !database.rows("SELECT 1 FROM accounts WHERE uid = \(Int(uid))").isEmpty
    }

    /// Nil deletes it.
    func saveAccountName(_ name: String?, of uid: UInt32) throws {
        try database.execute(
            name.map { "REPLACE INTO accounts VALUES (\(Int(uid)), \($0))" }
                ?? "DELETE FROM accounts WHERE uid = \(Int(uid))")
    }

    func lockedUIDs(inBoot boot: String) throws -> Set<UInt32> {
        let rows = try database.rows("SELECT uid FROM locks WHERE boot = \(boot)")
        return Set(rows.compactMap { $0.integer(0).flatMap(UInt32.init(exactly:)) })
    }

    /// Nil says that the user is unlocked.
    func saveLock(of uid: UInt32, inBoot boot: String?) throws {
        try database.execute(
            boot.map { "REPLACE INTO locks VALUES (\(Int(uid)), \($0))" } ?? "DELETE FROM locks WHERE uid = \(Int(uid))"
        )
    }
}
