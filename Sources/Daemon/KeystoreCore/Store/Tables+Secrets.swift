import KeystoreAPI
import KeystoreCryptography
import KeystoreDatabase
import KeystoreJSON

/// The table `secrets`, and the table `secret_index`, which finds its rows by their attributes.
///
/// The index holds no attribute, but a term: part of an HMAC of it. Each secret's row lists its terms too, so the index can
/// be checked and mended, and a damaged row is still found.
extension Tables {
    func secretRow(named name: [UInt8], of owner: Owner) throws -> RecordRow? {
        let row = try secretRow(of: owner, where: "owner = \(owner.description) AND alias = CAST(\(name) AS TEXT)")
        try checkFound(row?.alias.isIdentical(to: String(decoding: name, as: UTF8.self)) ?? true)
        return row
    }

    func secretRow(of owner: Owner, where condition: SQL) throws -> RecordRow? {
        try database.rows("SELECT \(RecordRow.columns), previous FROM secrets WHERE \(condition)").first.map {
            RecordRow(secret: $0, of: owner)
        }
    }

    /// Visits the sound secrets of some owners, one in memory at a time. `body` may update that one.
    func forEachSecret(where owners: SQL, _ body: (GatedRecord) throws -> Void) throws {
        for row in try database.rows("SELECT owner, rowid FROM secrets WHERE \(owners)") {
            guard let owner = row.text(0).flatMap(Owner.init) else { continue }
            try secretRow(of: owner, where: "rowid = \(row.integer(1))")?.verified(by: deviceKey).map(body)
        }
    }

    /// Adds the record, or replaces the one with its id. If there is no room for it, nothing is written.
    func save(secret record: GatedRecord) throws {
        let row = try RecordRow(record, deviceKey)
        let terms = try deviceKey.searchTerms(for: record.secret.attributes, of: record.owner)
        let itself = matching(record.name)
        let growth =
            try Usage(records: 1, secretBytes: row.size + 2 * terms.json.text.utf8.count) - secretUsage(where: itself)
        try checkRoom(forBytes: growth.secretBytes, of: record.owner)
        let isIndexed = try listedTerms(of: record.name) == terms.json.text
        if !isIndexed { try unindex(record.name) }
        try database.execute(
            """
            INSERT INTO secrets (terms, previous, owner, \(RecordRow.columns))
            VALUES (\(terms.json.text), \(record.previous), \(row.values))
            ON CONFLICT (id) DO UPDATE SET (terms, previous, facts, secret, tag)
                = (excluded.terms, excluded.previous, excluded.facts, excluded.secret, excluded.tag)
            """)
        if !isIndexed { try index(where: itself) }
        add(growth, to: record.owner)
    }

    /// A damaged row may not know its entries in the index.
    func delete(secret name: RecordName) throws {
        let terms = try? deviceKey.searchTerms(for: record(name).secret.attributes, of: name.owner)
        if try listedTerms(of: name) == terms?.json.text {
            try unindex(name)
        } else {
            try deleteIndexEntries(where: matching(name))
        }
        add(try Usage() - secretUsage(where: matching(name)), to: name.owner)
        try database.execute("DELETE FROM secrets WHERE \(matching(name))")
    }

    /// An owner's, and those of its apps.
    func deleteSecrets(of owner: Owner) throws {
        try deleteIndexEntries(where: within(owner))
        try database.execute("DELETE FROM secrets WHERE \(within(owner))")
    }

    /// The first name in `range`, of all secrets or of those that are indexed under `term`.
    func firstSecret(of owner: Owner, with term: Int?, in range: AliasRange) throws -> [UInt8]? {
        let source: SQL = term.map { "secret_index WHERE term = \($0) AND" } ?? "secrets WHERE"
        return try database.rows(
            "SELECT CAST(alias AS BLOB) FROM \(source) owner = \(owner.description) AND \(range.condition) ORDER BY alias LIMIT 1"
        ).first
            .map { $0.blob(0) ?? [] }
    }

    func isIndexed(_ name: [UInt8], of owner: Owner, under term: Int) throws -> Bool {
        let entry: SQL = "owner = \(owner.description) AND term = \(term) AND alias = CAST(\(name) AS TEXT)"
        return try database.integer("SELECT 1 FROM secret_index WHERE \(entry)") != nil
    }

    /// For entries that no sound row lists. It reads all of an owner's. Returns whether there were any.
    @discardableResult
    func deleteIndexEntries(where condition: SQL) throws -> Bool {
        try database.execute("DELETE FROM secret_index WHERE \(condition)") > 0
    }

    /// Once it has been found whole it is not read again, until the next start.
    func isIndexWhole() throws -> Bool {
        if !hasWholeIndex, try isIndexInOrder() {
            hasWholeIndex = try database.rows(
                """
                \(entries(where: "TRUE")) AND NOT EXISTS (
                    SELECT 1 FROM secret_index WHERE owner = secrets.owner AND term = listed.value AND alias = secrets.alias
                ) LIMIT 1
                """
            ).isEmpty
        }
        return hasWholeIndex
    }

    /// Entries are kept if they can be searched, since one may be all that is left of a row.
    func mendIndex() throws {
        if try !isIndexInOrder() { try database.execute("DELETE FROM secret_index") }
        try index(where: "TRUE")
    }

    private func isIndexInOrder() throws -> Bool {
        try database.rows("PRAGMA integrity_check(secret_index)").first?.text(0) == "ok"
    }

    private func index(where condition: SQL) throws {
        try database.execute("INSERT OR IGNORE INTO secret_index \(entries(where: condition))")
    }

    /// Given whole entries to delete, SQLite would seek only to their terms, and scan every secret that shares one.
    private func unindex(_ name: RecordName) throws {
        try database.execute(
            "DELETE FROM secret_index WHERE \(matching(name)) AND term IN (SELECT value FROM (\(entries(where: matching(name)))))"
        )
    }

    private func listedTerms(of name: RecordName) throws -> String? {
        try database.rows("SELECT terms FROM secrets WHERE \(matching(name))").first?.text(0)
    }

    /// What the index should hold of some secrets. No tag covers their lists, which may so be anything.
    private func entries(where condition: SQL) -> SQL {
        """
        SELECT owner, listed.value, alias FROM secrets, json_each(iif(json_valid(terms), terms, '[]')) AS listed
        WHERE \(condition) AND typeof(listed.value) = 'integer'
        """
    }
}

extension DeviceKey {
    /// Two attributes may share a term by chance, so whoever searches compares the attributes afterwards.
    func searchTerms(for attributes: SecretAttributes, of owner: Owner) throws(CryptographyError) -> [Int] {
        try attributes.pairs.map { name, value throws(CryptographyError) in
            try tag("attribute", Array(owner.description.utf8), Array(name.utf8), Array(value.utf8)).prefix(7)
                .reduce(0) { $0 << 8 | Int($1) }
        }
    }
}
