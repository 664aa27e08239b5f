import Database
import JSON
import KeystoreAPI

/// The table `keys`.
extension Tables {
    func key(_ name: KeyName) throws -> KeyRecord {
        guard let row = try database.rows("SELECT alias, facts, secret, tag FROM keys WHERE \(matching(name))").first
        else {
            throw KeystoreError.keyNotFound(alias: name.alias.description)
        }
        guard let record = try KeyRow(row, of: name.owner).verified(by: deviceKey) else {
            throw KeystoreError.keyInvalidated(alias: name.alias.description, reason: .damaged)
        }
        return record
    }

    /// Up to `limit` of an owner's rows in byte order of alias. Checking them is slow and needs no lock.
    func keyRows(of owner: Owner, after: String, limit: Int) throws -> [KeyRow] {
        try database.rows(
            """
            SELECT alias, facts, secret, tag FROM keys WHERE owner = \(owner.description) AND alias > \(after)
            ORDER BY alias LIMIT \(limit)
            """
        ).map { KeyRow($0, of: owner) }
    }

    /// Fails if the name is taken, or if its owner or that owner's account has all the keys that it may.
    func checkRoom(for name: KeyName, maxKeys: Int) throws {
        guard try database.rows("SELECT 1 FROM keys WHERE \(matching(name))").isEmpty else {
            throw KeystoreError.keyExists(alias: name.alias.description)
        }
        for owner in [name.owner, name.owner.account] where try keyCount(of: owner) >= owner.share(of: maxKeys) {
            throw KeystoreError.limitExceeded(what: "keys of \(owner)", limit: owner.share(of: maxKeys))
        }
    }

    func insert(_ record: KeyRecord) throws {
        let facts: String = record.facts.json.text
        let tag: [UInt8] = try deviceKey.tag(of: record.name, facts: facts, secret: record.secret)
        try database.execute(
            "INSERT INTO keys VALUES (\(record.name.owner.description), \(record.alias), \(facts), \(record.secret), \(tag))"
        )
        afterCommit { self.count(1, for: record.name.owner) }
    }

    /// Works on a damaged row too.
    func delete(_ name: KeyName) throws {
        guard try database.execute("DELETE FROM keys WHERE \(matching(name))") > 0 else {
            throw KeystoreError.keyNotFound(alias: name.alias.description)
        }
        afterCommit {
            self.count(-1, for: name.owner)
            self.cache.remove(name)
            self.dropOldPages()
        }
    }

    /// Deletes an owner's keys and those of its apps.
    func deleteKeys(of owner: Owner) throws {
        try database.execute("DELETE FROM keys WHERE \(within(owner))")
        afterCommit {
            self.keyCounts = [:]
            self.cache.removeAll()
            self.dropOldPages()
        }
    }

    private func keyCount(of owner: Owner) throws -> Int {
        if let count = keyCounts[owner] { return count }
        let count: Int = try database.integer("SELECT count(*) FROM keys WHERE \(within(owner))") ?? 0
        // Only a count that is slow to repeat is worth its memory: anyone can make up owners.
        if count >= 64 { keyCounts[owner] = count }
        return count
    }

    private func count(_ change: Int, for owner: Owner) {
        for counted in Set([owner, owner.account]) { keyCounts[counted]? += change }
    }

    private func matching(_ name: KeyName) -> SQL {
        "owner = \(name.owner.description) AND alias = \(name.alias.description)"
    }

    /// The owner and its apps, whose names go on with "/", the character before "0".
    func within(_ owner: Owner) -> SQL {
        let name: String = owner.description
        return "(owner = \(name) OR (owner > \(name + "/") AND owner < \(name + "0")))"
    }
}
