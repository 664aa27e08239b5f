import Database
import JSON
import KeystoreAPI
import POSIX

/// The table `keys`. A row's tag covers all its other columns, so a row that was edited, or moved to another owner or
/// alias, is damaged and never merely different.
extension Tables {
    func key(_ name: KeyName) throws -> KeyRecord {
        guard let row = try database.rows("SELECT alias, facts, secret, tag FROM keys WHERE \(matching(name))").first
        else {
            throw KeystoreError.keyNotFound(alias: name.alias.description)
        }
        guard let record = try verified(row, as: name) else {
            throw KeystoreError.keyInvalidated(alias: name.alias.description, reason: .damaged)
        }
        return record
    }

    /// Up to `limit` of an owner's keys in byte order of alias, described by `describe` unless they are damaged.
    func keys(of owner: Owner, after: String, limit: Int, describe: (KeyRecord) throws -> Key) throws -> [Key] {
        try database.rows(
            """
            SELECT alias, facts, secret, tag FROM keys WHERE owner = \(owner.description) AND alias > \(after)
            ORDER BY alias LIMIT \(limit)
            """
        ).map { row in
            let alias: String = row.text(0) ?? ""
            if let record = try Alias(alias).flatMap({ try verified(row, as: KeyName(owner: owner, alias: $0)) }) {
                return try describe(record)
            }
            return Key(damaged: alias, of: owner, claiming: try? KeyFacts(stored: Array((row.text(1) ?? "").utf8)))
        }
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
        let tag: [UInt8] = try tag(record.name, facts: facts, secret: record.secret)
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
        }
    }

    /// Deletes an owner's keys and those of its apps.
    func deleteKeys(of owner: Owner) throws {
        try database.execute("DELETE FROM keys WHERE \(within(owner))")
        afterCommit {
            self.keyCounts = [:]
            self.cache.removeAll()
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

    private func verified(_ row: Row, as name: KeyName) throws -> KeyRecord? {
        guard let facts = row.text(1), let secret = row.blob(2), let stored = row.blob(3),
            try tag(name, facts: facts, secret: secret).equalsInConstantTime(stored)
        else { return nil }
        return KeyRecord(name: name, facts: try KeyFacts(stored: Array(facts.utf8)), secret: secret)
    }

    private func tag(_ name: KeyName, facts: String, secret: [UInt8]) throws -> [UInt8] {
        try deviceKey.tag(
            "key", Array(name.owner.description.utf8), Array(name.alias.description.utf8), Array(facts.utf8), secret)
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
