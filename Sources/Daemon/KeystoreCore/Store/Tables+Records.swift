import KeystoreAPI
import KeystoreDatabase
import KeystoreJSON
import KeystorePOSIX

/// The table `keys`, which holds the gated records, and the table `uses`, which has the time of each one's last use.
extension Tables {
    func record(_ name: RecordName) throws -> GatedRecord { try record(where: matching(name), named: name) }

    /// The same record as it is now, under whatever alias. Another that has taken its alias is not it.
    ///
    /// It throws `PolicyChanged` if the record has been restricted since.
    func latest(_ earlier: GatedRecord) throws -> GatedRecord {
        try record(earlier.id, named: earlier.name).underSamePolicy(as: earlier)
    }

    /// `name` is one that it has had, for the errors.
    private func record(_ id: RecordID, named name: RecordName) throws -> GatedRecord {
        try record(where: "id = \(id.bytes)", named: name)
    }

    /// Works on a damaged row too.
    func id(of name: RecordName) throws -> RecordID? {
        try database.rows("SELECT id FROM keys WHERE \(matching(name))").first.map { RecordID(bytes: $0.blob(0) ?? []) }
    }

    /// Visits the sound records of an owner and of its apps. `body` may update the one that it is given.
    func forEachRecord(of account: Owner, _ body: (GatedRecord) throws -> Void) throws {
        let owners = try database.rows("SELECT DISTINCT owner FROM keys WHERE \(within(account))")
        for owner in owners.compactMap({ $0.text(0).flatMap(Owner.init) }) {
            var after = ""
            while case let rows = try recordRows(of: owner, in: AliasRange(after: after), limit: Limits.keysInPage),
                let last = rows.last
            {
                for row in rows { try row.verified(by: deviceKey).map(body) }
                // A damaged alias may not read back as it is stored.
                guard rows.count == Limits.keysInPage, !last.alias.isIdentical(to: after) else { break }
                after = last.alias
            }
        }
    }

    /// Up to `limit` of an owner's rows in byte order of alias. Checking them is slow and needs no lock.
    private func recordRows(of owner: Owner, in range: AliasRange, limit: Int) throws -> [RecordRow] {
        try recordRows(
            of: owner, where: "owner = \(owner.description) AND \(range.condition) ORDER BY alias LIMIT \(limit)")
    }

    /// Keys can be used though the table `uses` is damaged.
    private func recordRows(of owner: Owner, where condition: SQL) throws -> [RecordRow] {
        func rows(_ lastUsed: SQL) throws -> [RecordRow] {
            try database.rows("SELECT \(RecordRow.columns), \(lastUsed) FROM keys WHERE \(condition)").map {
                RecordRow($0, of: owner)
            }
        }
        return try (try? rows("(SELECT time FROM uses WHERE record = keys.id)")) ?? rows("NULL")
    }

    /// As many of up to `limit` rows as fit one reply, and whether more follow.
    func page(of owner: Owner, in range: AliasRange, limit: Int, claiming memory: MemoryClaim) throws
        -> (rows: [RecordRow], goesOn: Bool)
    {
        // What a key's description adds to its facts, at most: its alias, its owner and its enforcers.
        let extra = 1024
        let sizes = try database.rows(
            """
            SELECT length(CAST(facts AS BLOB)) FROM keys WHERE owner = \(owner.description) AND \(range.condition)
            ORDER BY alias LIMIT \(limit + 1)
            """)
        var room = Limits.message - extra
        let fitting = sizes.prefix(limit).prefix { size in
            room -= (size.integer(0) ?? 0) + extra
            return room >= 0
        }.count
        try memory.add(forMessageOf: Limits.message - extra - room)
        let rows = try recordRows(of: owner, in: range, limit: max(fitting, 1))
        return (rows, sizes.count > rows.count)
    }

    func checkIsFree(_ name: RecordName) throws {
        guard try id(of: name) == nil else { throw KeystoreError.keyExists(alias: name.alias.description) }
    }

    /// Fails if the name is taken, or if its owner or that owner's account has all the keys that it may.
    func checkRoom(for name: RecordName, maxKeys: Int) throws {
        try checkIsFree(name)
        for owner in [name.owner, name.owner.account] where try keyCount(of: owner) >= owner.share(of: maxKeys) {
            throw KeystoreError.limitExceeded(what: "keys of \(owner)", limit: owner.share(of: maxKeys))
        }
    }

    func insert(_ record: GatedRecord) throws {
        try database.execute("INSERT INTO keys (owner, \(RecordRow.columns)) VALUES \(try values(of: record))")
        afterCommit { [owner = record.owner] in self.count(1, for: owner) }
        announce(.made, record.name)
    }

    func update(_ record: GatedRecord) throws {
        try database.execute(
            "UPDATE keys SET (owner, \(RecordRow.columns)) = \(try values(of: record)) WHERE id = \(record.id.bytes)")
        refreshCache(record.id, named: record.name)
    }

    /// It leaves the record's own row alone, and does nothing if that is gone.
    func save(lastUse time: Int, of id: RecordID, named name: RecordName) throws {
        try database.execute("REPLACE INTO uses SELECT id, \(time) FROM keys WHERE id = \(id.bytes)")
        refreshCache(id, named: name)
    }

    /// The record itself is not held until the commit: a transaction may update a great many.
    private func refreshCache(_ id: RecordID, named name: RecordName) {
        afterCommit { self.cache.refresh(id) { try? self.record(id, named: name) } }
    }

    /// Works on a damaged row too. Returns the id that the record had.
    func delete(_ name: RecordName) throws -> RecordID {
        guard let id = try id(of: name) else { throw KeystoreError.keyNotFound(alias: name.alias.description) }
        try deleteRecords(where: matching(name))
        afterCommit {
            self.count(-1, for: name.owner)
            self.cache.remove(id)
        }
        announce(.deleted, name)
        dropOldPages()
        return id
    }

    /// Deletes an owner's records and those of its apps.
    func deleteRecords(of owner: Owner) throws {
        for watched in watchers.owners where watched == owner || watched.account == owner {
            try database.forEachRow("SELECT alias FROM keys WHERE owner = \(watched.description)") { row in
                if let alias = row.text(0).flatMap(Alias.init) {
                    announce(.deleted, RecordName(owner: watched, alias: alias))
                }
            }
        }
        try deleteRecords(where: within(owner))
        afterCommit {
            self.keyCounts = [:]
            self.cache.removeAll()
        }
        dropOldPages()
    }

    /// Tells the watchers once the transaction is durable, and after the changes to the cache that were made before.
    func announce(_ kind: KeyChange.Kind, _ name: RecordName) { afterCommit { self.watchers.tell(kind, name) } }

    private func deleteRecords(where condition: SQL) throws {
        try database.execute("DELETE FROM uses WHERE record IN (SELECT id FROM keys WHERE \(condition))")
        try database.execute("DELETE FROM keys WHERE \(condition)")
    }

    private func keyCount(of owner: Owner) throws -> Int {
        if let count = keyCounts[owner] { return count }
        let count = try database.integer("SELECT count(*) FROM keys WHERE \(within(owner))") ?? 0
        // Only a count that is slow to repeat is worth its memory: anyone can make up owners.
        if count >= 64 { keyCounts[owner] = count }
        return count
    }

    private func count(_ change: Int, for owner: Owner) {
        for counted in Set([owner, owner.account]) { keyCounts[counted]? += change }
    }

    private func record(where condition: SQL, named name: RecordName) throws -> GatedRecord {
        guard let row = try recordRows(of: name.owner, where: condition).first else {
            throw KeystoreError.keyNotFound(alias: name.alias.description)
        }
        guard let record = try row.verified(by: deviceKey) else {
            throw KeystoreError.keyInvalidated(alias: name.alias.description, reason: .damaged)
        }
        return record
    }

    private func values(of record: GatedRecord) throws -> SQL {
        let owner = record.owner.description
        let alias = record.alias.description
        let facts = record.facts.json.text
        let tag = try deviceKey.recordTag(
            record.id, owner: Array(owner.utf8), alias: Array(alias.utf8), facts: Array(facts.utf8),
            payload: record.payload)
        return "(\(owner), \(record.id.bytes), \(alias), \(facts), \(record.payload), \(tag))"
    }

    private func matching(_ name: RecordName) -> SQL {
        "owner = \(name.owner.description) AND alias = \(name.alias.description)"
    }
}
