import KeystoreAPI
import KeystoreDatabase
import KeystoreJSON
import KeystorePOSIX
import SecretMemory

/// Gated records of either kind. The table `keys` holds the keys, and the table `uses` the time of each one's last use.
extension Tables {
    func record(_ name: RecordName) throws -> GatedRecord {
        let record = try record(where: matching(name), named: name)
        try checkFound(record.alias == name.alias)
        return record
    }

    /// Where an index is out of order, SQLite answers a lookup with a neighbouring row, which may well be sound.
    func checkFound(_ isWhatWasSought: Bool) throws(KeystoreError) {
        guard isWhatWasSought else { throw Problem.damaged("an index is out of order") }
    }

    /// The same record as it is now, under whatever alias. Another that has taken its alias is not it.
    ///
    /// It throws `PolicyChanged` if the record has been restricted since.
    func latest(_ earlier: GatedRecord) throws -> GatedRecord {
        try record(earlier.id, named: earlier.name).underSamePolicy(as: earlier)
    }

    /// `name` is one that it has had, for the errors.
    func record(_ id: RecordID, named name: RecordName) throws -> GatedRecord {
        let record = try record(where: "id = \(id.bytes)", named: name)
        try checkFound(record.id == id)
        return record
    }

    func hasKey(_ id: RecordID, of owner: Owner) throws -> Bool {
        try database.integer("SELECT 1 FROM keys WHERE id = \(id.bytes) AND owner = \(owner.description)") != nil
    }

    /// Works on a damaged row too.
    func id(of name: RecordName) throws -> RecordID? {
        let table: SQL =
            switch name.kind {
            case .key: "keys"
            case .secret: "secrets"
            }
        return try database.rows("SELECT id, owner, alias FROM \(table) WHERE \(matching(name))").first.map {
            try checkFound($0.text(1) == name.owner.description && $0.text(2).flatMap(Alias.init) == name.alias)
            return RecordID(bytes: $0.blob(0) ?? [])
        }
    }

    /// Visits the sound records that go with a user's recovery code. `body` may update the one that it is given.
    func forEachRecord(recoveredBy uid: UInt32, _ body: (GatedRecord) throws -> Void) throws {
        let own = within(.user(uid))
        let condition = uid == 0 ? "\(own) OR (owner > 'unit:' AND owner < 'unit;')" : own
        try forEachSecret(where: condition, body)
        let owners = try database.rows("SELECT DISTINCT owner FROM keys WHERE \(condition)")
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

    /// The user's apps that have records.
    func apps(of uid: UInt32) throws -> [String] {
        let apps: SQL = "\(within(.user(uid))) AND owner != \(Owner.user(uid).description)"
        return try database.rows(
            "SELECT owner FROM keys WHERE \(apps) UNION SELECT owner FROM secrets WHERE \(apps) LIMIT \(Limits.appsInReply)"
        ).compactMap { $0.text(0).flatMap(Owner.init)?.description }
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
        guard try id(of: name) == nil else { throw name.taken }
    }

    /// `value` is what the record's payload holds, and `previous` a secret's earlier value.
    func insert(_ record: GatedRecord, holding value: SecretBytes, previous: SecretBytes? = nil) throws {
        switch record.kind {
        case .secret: try save(secret: record)
        case .key:
            let row = try RecordRow(record, deviceKey)
            try database.execute("INSERT INTO keys (owner, \(RecordRow.columns)) VALUES (\(row.values))")
            add(Usage(records: 1), to: record.owner)
            announce(.made, record.name)
        }
        try saveCopy(of: record, holding: value, previous: previous)
    }

    /// `value` and `previous` are those of a secret that it has not held before.
    func update(_ record: GatedRecord, holding value: SecretBytes? = nil, previous: SecretBytes? = nil) throws {
        try updateRow(record)
        if record.isRecoverable { try saveCopy(of: record, holding: value, previous: previous) }
    }

    /// The copy of any record has its name.
    func rename(_ record: GatedRecord) throws {
        try updateRow(record)
        try saveCopy(of: record)
    }

    /// It leaves the record's copy as it is, and so is only for new wrappings.
    func updateRow(_ record: GatedRecord) throws {
        switch record.kind {
        case .secret: try save(secret: record)
        case .key:
            let row = try RecordRow(record, deviceKey)
            try database.execute(
                "UPDATE keys SET (owner, \(RecordRow.columns)) = (\(row.values)) WHERE id = \(record.id.bytes)")
        }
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
        guard let id = try id(of: name) else { throw name.notFound }
        try deleteCopies(of: name.owner, in: "\(id.bytes)")
        switch name.kind {
        case .secret: try delete(secret: name)
        case .key:
            try deleteKeys(where: matching(name))
            add(Usage(records: -1), to: name.owner)
        }
        afterCommit { self.cache.remove(id) }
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
        try deleteCopies(
            of: owner,
            in: "SELECT id FROM keys WHERE \(within(owner)) UNION SELECT id FROM secrets WHERE \(within(owner))")
        try deleteKeys(where: within(owner))
        try deleteSecrets(of: owner)
        afterCommit {
            self.usages = [:]
            self.cache.removeAll()
        }
        dropOldPages()
    }

    /// Tells the watchers once the transaction is durable, and after the changes to the cache that were made before.
    func announce(_ kind: KeyChange.Kind, _ name: RecordName) {
        switch name.kind {
        case .key: afterCommit { self.watchers.tell(kind, name) }
        case .secret: break
        }
    }

    private func deleteKeys(where condition: SQL) throws {
        try database.execute("DELETE FROM uses WHERE record IN (SELECT id FROM keys WHERE \(condition))")
        try database.execute("DELETE FROM keys WHERE \(condition)")
    }

    private func record(where condition: SQL, named name: RecordName) throws -> GatedRecord {
        let row =
            switch name.kind {
            case .key: try recordRows(of: name.owner, where: condition).first
            case .secret: try secretRow(of: name.owner, where: condition)
            }
        guard let row else { throw name.notFound }
        guard let record = try row.verified(by: deviceKey) else { throw name.damaged }
        return record
    }

    func matching(_ name: RecordName) -> SQL {
        "owner = \(name.owner.description) AND alias = \(name.alias.description)"
    }
}
