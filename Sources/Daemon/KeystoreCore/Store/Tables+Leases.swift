import KeystoreAPI
import KeystoreDatabase
import KeystoreJSON
import KeystorePOSIX

/// The table `leases`. A row's tag covers its owner and its terms.
extension Tables {
    /// A damaged row reads as none.
    func lease(_ name: LeaseName) throws -> LeaseRecord? {
        guard let row = try database.rows("SELECT record, tag FROM leases WHERE \(matching(name))").first,
            let record = row.text(0), try tag(of: name, record).equalsInConstantTime(row.blob(1) ?? [])
        else { return nil }
        return try? LeaseRecord(stored: Array(record.utf8))
    }

    /// Nil deletes it.
    func save(_ record: LeaseRecord?, as name: LeaseName) throws {
        guard let text = record?.json.text else {
            try database.execute("DELETE FROM leases WHERE \(matching(name))")
            return
        }
        try database.execute(
            "REPLACE INTO leases VALUES (\(name.owner.description), \(name.terms), \(text), \(tag(of: name, text)))")
    }

    /// Those of an owner and its apps, or with nil all.
    func leaseNames(of owner: Owner?) throws -> [LeaseName] {
        try database.rows("SELECT owner, terms FROM leases WHERE \(owner.map(within) ?? "1")").compactMap { row in
            row.text(0).flatMap(Owner.init).map { LeaseName(owner: $0, terms: row.blob(1) ?? []) }
        }
    }

    func checkRoom(for name: LeaseName) throws {
        let others = try leaseNames(of: name.owner.account).filter { $0 != name }
        guard others.count(where: { $0.owner == name.owner }) < Limits.leases else {
            throw KeystoreError.limitExceeded(what: "live leases of \(name.owner)", limit: Limits.leases)
        }
        guard others.count < Limits.leases * Limits.shareDivisor else {
            throw KeystoreError.limitExceeded(
                what: "live leases of \(name.owner.account)", limit: Limits.leases * Limits.shareDivisor)
        }
    }

    /// A lease ends with the last key that has its terms.
    func dropLease(_ terms: LeaseTerms, ifUnusedBy owner: Owner) throws {
        let users = try database.rows(
            "SELECT 1 FROM keys WHERE owner = \(owner.description) AND instr(facts, \(terms.json.text)) LIMIT 1")
        if users.isEmpty { try save(nil, as: LeaseName(terms, of: owner)) }
    }

    func deleteLeases(of owner: Owner) throws { try database.execute("DELETE FROM leases WHERE \(within(owner))") }

    private func matching(_ name: LeaseName) -> SQL { "owner = \(name.owner.description) AND terms = \(name.terms)" }

    private func tag(of name: LeaseName, _ record: String) throws -> [UInt8] {
        try deviceKey.tag("lease", Array(name.owner.description.utf8), name.terms, Array(record.utf8))
    }
}
