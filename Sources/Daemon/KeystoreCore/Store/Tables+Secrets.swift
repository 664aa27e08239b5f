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
        try secretRow(of: owner, where: "owner = \(owner.description) AND alias = CAST(\(name) AS TEXT)")
    }

    func secretRow(of owner: Owner, where condition: SQL) throws -> RecordRow? {
        try database.rows("SELECT \(RecordRow.columns), previous FROM secrets WHERE \(condition)").first.map {
            RecordRow(secret: $0, of: owner)
        }
    }

    /// Visits the sound secrets of an owner and of its apps, one in memory at a time. `body` may update that one.
    func forEachSecret(of account: Owner, _ body: (GatedRecord) throws -> Void) throws {
        for row in try database.rows("SELECT owner, rowid FROM secrets WHERE \(within(account))") {
            guard let owner = row.text(0).flatMap(Owner.init) else { continue }
            try secretRow(of: owner, where: "rowid = \(row.integer(1))")?.verified(by: deviceKey).map(body)
        }
    }

    /// Adds the record, or replaces the one with its id.
    func save(secret record: GatedRecord) throws {
        let row = try RecordRow(record, deviceKey)
        let terms = try deviceKey.searchTerms(for: record.secret.attributes, of: record.owner)
        let itself: SQL = "secrets.id = \(record.id.bytes)"
        let before = try secretUsage(where: itself)
        try unindex(where: itself)
        try database.execute(
            """
            INSERT INTO secrets (terms, previous, owner, \(RecordRow.columns))
            VALUES (\(terms.json.text), \(record.previous), \(row.values))
            ON CONFLICT (id) DO UPDATE SET (terms, previous, facts, secret, tag)
                = (excluded.terms, excluded.previous, excluded.facts, excluded.secret, excluded.tag)
            """)
        try index(where: itself)
        add(try secretUsage(where: itself) - before, to: record.owner)
    }

    func deleteSecrets(where condition: SQL) throws {
        try unindex(where: condition)
        try database.execute("DELETE FROM secrets WHERE \(condition)")
    }

    /// The first name in `range`, of all secrets or of those that are indexed under `term`.
    func firstSecret(of owner: Owner, with term: Int?, in range: AliasRange) throws -> [UInt8]? {
        let source: SQL = term.map { "secret_index WHERE term = \($0)" } ?? "secrets WHERE owner = \(owner.description)"
        return try database.rows(
            "SELECT CAST(alias AS BLOB) FROM \(source) AND \(range.condition) ORDER BY alias LIMIT 1"
        ).first
            .map { $0.blob(0) ?? [] }
    }

    func isIndexed(_ name: [UInt8], under term: Int) throws -> Bool {
        try database.integer("SELECT 1 FROM secret_index WHERE term = \(term) AND alias = CAST(\(name) AS TEXT)") != nil
    }

    /// Once it has been found whole it is not read again, until the next start.
    func isIndexWhole(for owner: Owner) throws -> Bool {
        // Anyone can make up owners, so those without secrets take no memory.
        guard try !wholeIndexes.contains(owner) && firstSecret(of: owner, with: nil, in: AliasRange()) != nil else {
            return true
        }
        let missing = try database.rows(
            """
            \(entries(where: "owner = \(owner.description)"))
            AND NOT EXISTS (SELECT 1 FROM secret_index WHERE term = listed.value AND alias = secrets.alias) LIMIT 1
            """)
        if missing.isEmpty { wholeIndexes.insert(owner) }
        return missing.isEmpty
    }

    func mendIndex(for owner: Owner) throws { try index(where: "owner = \(owner.description)") }

    private func index(where condition: SQL) throws {
        try database.execute("INSERT OR IGNORE INTO secret_index \(entries(where: condition))")
    }

    private func unindex(where condition: SQL) throws {
        try database.execute("DELETE FROM secret_index WHERE (term, alias) IN (\(entries(where: condition)))")
    }

    /// What the index should hold of some secrets. No tag covers their lists, which may so be anything.
    private func entries(where condition: SQL) -> SQL {
        """
        SELECT listed.value, alias FROM secrets, json_each(iif(json_valid(terms), terms, '[]')) AS listed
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
