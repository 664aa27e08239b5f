import KeystoreAPI
import KeystoreDatabase
import KeystoreJSON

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

    func latest(_ record: KeyRecord) throws -> KeyRecord { try key(record.name).beingStill(record) }

    /// Visits the sound keys of an owner and of its apps. `body` may update the one that it is given.
    func forEachKey(of account: Owner, _ body: (KeyRecord) throws -> Void) throws {
        let owners: [Row] = try database.rows("SELECT DISTINCT owner FROM keys WHERE \(within(account))")
        for owner in owners.compactMap({ $0.text(0).flatMap(Owner.init) }) {
            var after: String = ""
            while case let rows = try keyRows(of: owner, after: after, limit: Limits.keysInPage), let last = rows.last {
                for row in rows { try row.verified(by: deviceKey).map(body) }
                // A damaged alias may not read back as it is stored.
                guard rows.count == Limits.keysInPage, !last.alias.isIdentical(to: after) else { break }
                after = last.alias
            }
        }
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

    /// As many of up to `limit` rows as fit one reply, and whether more follow.
    func keyPage(of owner: Owner, after: String, limit: Int) throws -> (rows: [KeyRow], goesOn: Bool) {
        // What a key's description adds to its facts, at most: its alias, its owner and its enforcers.
        let extra: Int = 1024
        let sizes: [Row] = try database.rows(
            """
            SELECT length(CAST(facts AS BLOB)) FROM keys WHERE owner = \(owner.description) AND alias > \(after)
            ORDER BY alias LIMIT \(limit + 1)
            """)
        var room: Int = Limits.message - extra
        let fitting: Int = sizes.prefix(limit).prefix { size in
            room -= (size.integer(0) ?? 0) + extra
            return room >= 0
        }.count
        let rows: [KeyRow] = try keyRows(of: owner, after: after, limit: max(fitting, 1))
        return (rows, sizes.count > rows.count)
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
        try database.execute("INSERT INTO keys VALUES \(try values(of: record))")
        afterCommit { self.count(1, for: record.name.owner) }
    }

    func update(_ record: KeyRecord) throws {
        try database.execute("REPLACE INTO keys VALUES \(try values(of: record))")
        // The record itself is not held here: a transaction may update a great many.
        afterCommit { [name = record.name] in self.cache.refresh(name) { try? self.key(name) } }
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
        dropOldPages()
    }

    /// Deletes an owner's keys and those of its apps.
    func deleteKeys(of owner: Owner) throws {
        try database.execute("DELETE FROM keys WHERE \(within(owner))")
        afterCommit {
            self.keyCounts = [:]
            self.cache.removeAll()
        }
        dropOldPages()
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

    private func values(of record: KeyRecord) throws -> SQL {
        let facts: String = record.facts.json.text
        let tag: [UInt8] = try deviceKey.tag(of: record.name, facts: facts, secret: record.secret)
        return "(\(record.name.owner.description), \(record.alias), \(facts), \(record.secret), \(tag))"
    }

    private func matching(_ name: KeyName) -> SQL {
        "owner = \(name.owner.description) AND alias = \(name.alias.description)"
    }
}

extension KeyRecord {
    func beingStill(_ earlier: KeyRecord) throws(KeystoreError) -> KeyRecord {
        guard facts.areOfSameKey(as: earlier.facts) else { throw .keyNotFound(alias: alias) }
        return self
    }
}
