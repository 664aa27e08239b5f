import KeystoreAPI
import KeystoreDatabase
import KeystoreJSON
import KeystorePOSIX
import SecretMemory

/// The table `users`. A user has a row from their first gated key, passcode or recovery code on.
extension Tables {
    func user(_ uid: UInt32) throws -> UserRecord? {
        guard let row = try database.rows("SELECT facts, tag FROM users WHERE uid = \(Int(uid))").first else {
            return nil
        }
        if let lastUser, lastUser.row == row, lastUser.record.uid == uid { return lastUser.record }
        guard let facts = row.text(0), try tag(of: uid, facts: facts).equalsInConstantTime(row.blob(1) ?? []) else {
            throw KeystoreError.backendUnavailable(
                reason:
                    "The record of uid \(uid) is damaged. Restore the store from a backup, or give up that user's keys "
                    + "with `keystorectl purge uid:\(uid)` as root.")
        }
        let record = try UserRecord(stored: Array(facts.utf8))
        lastUser = (row, record)
        return record
    }

    func userOrNew(_ uid: UInt32) throws -> UserRecord {
        if let record = try user(uid) { return record }
        let record = try UserRecord(uid: uid, .random(), deviceKey: deviceKey)
        try save(record)
        return record
    }

    /// A payload for `record`. If the record is in a class, its user gets a row first.
    func payload(holding secret: SecretBytes, for record: GatedRecord) throws -> [UInt8] {
        let wrappings = record.wrappings
        let user = try wrappings.classes.isEmpty ? nil : record.owner.uid.map(userOrNew)
        return try wrappings.addingOuterLayers(to: secret, deviceKey: deviceKey, user: user)
    }

    func save(_ record: UserRecord) throws {
        let facts = record.json.text
        try database.execute(
            "INSERT OR REPLACE INTO users VALUES (\(Int(record.uid)), \(facts), \(try tag(of: record.uid, facts: facts)))"
        )
    }

    func deleteUser(_ uid: UInt32) throws {
        try database.execute("DELETE FROM users WHERE uid = \(Int(uid))")
        try database.execute("DELETE FROM kits WHERE uid = \(Int(uid))")
        try database.execute("DELETE FROM known_kits WHERE uid = \(Int(uid))")
        try deleteAllCopies(of: uid)
    }

    private func tag(of uid: UInt32, facts: String) throws -> [UInt8] {
        try deviceKey.tag("user", uid.bigEndianBytes, Array(facts.utf8))
    }
}
