import KeystoreAPI
import KeystoreDatabase

/// How much an owner keeps in the store, together with its apps.
struct Usage {
    /// Keys and secrets.
    var records: Int = 0
    var secretBytes: Int = 0

    static func - (left: Usage, right: Usage) -> Usage {
        Usage(records: left.records - right.records, secretBytes: left.secretBytes - right.secretBytes)
    }
}

/// The limits on that.
extension Tables {
    /// Fails if the name is taken, or if its owner or that owner's account has all the records that it may.
    func checkRoom(for name: RecordName, maxKeys: Int) throws {
        try checkIsFree(name)
        for owner in [name.owner, name.owner.account] where try usage(of: owner).records >= owner.share(of: maxKeys) {
            throw KeystoreError.limitExceeded(
                what: "\(Limits.recordsOfOwner) \(owner)", limit: owner.share(of: maxKeys))
        }
    }

    /// Fails if `growth` would take the secrets of the owner or of its account past their limit.
    func checkRoom(forBytes growth: Int, of owner: Owner) throws {
        for holder in [owner, owner.account]
        where try growth > 0 && usage(of: holder).secretBytes + growth > holder.share(of: Limits.storedSecrets) {
            throw KeystoreError.limitExceeded(
                what: "bytes in the secrets of \(holder), where a replaced value counts until its secret is deleted",
                limit: holder.share(of: Limits.storedSecrets))
        }
    }

    /// Call it once the change is in the tables.
    func add(_ change: Usage, to owner: Owner) {
        areUsagesUncommitted = true
        for counted in Set([owner, owner.account]) {
            usages[counted]?.records += change.records
            usages[counted]?.secretBytes += change.secretBytes
        }
    }

    /// A secret's terms count twice, since the index has them too.
    func secretUsage(where condition: SQL) throws -> Usage {
        let row = try database.rows(
            """
            SELECT count(*), sum(length(facts) + length(secret) + length(previous) + 2 * length(terms))
            FROM secrets WHERE \(condition)
            """
        ).first
        return Usage(records: row?.integer(0) ?? 0, secretBytes: row?.integer(1) ?? 0)
    }

    private func usage(of owner: Owner) throws -> Usage {
        if let usage = usages[owner] { return usage }
        var usage = try secretUsage(where: within(owner))
        usage.records += try database.integer("SELECT count(*) FROM keys WHERE \(within(owner))") ?? 0
        // Only a count that is slow to repeat is worth its memory: anyone can make up owners.
        if usage.records >= 64 { usages[owner] = usage }
        return usage
    }
}
