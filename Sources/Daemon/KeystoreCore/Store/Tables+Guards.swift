import Database
import KeystoreAPI
import POSIX

/// Whose secret a guard protects: a key's PIN, or with no alias a user's passcode.
struct GuardHolder: Hashable, Sendable {
    let owner: Owner
    let alias: Alias?

    fileprivate var matching: SQL { "owner = \(owner.description) AND alias = \(alias?.description ?? "")" }
}

extension GuardHolder {
    init(_ key: KeyName) { self.init(owner: key.owner, alias: key.alias) }
}

/// The table `guards`: one row for each NV index, `reserved` before it is defined, then `kept`, and `released` until it
/// is deleted. A reservation is `doomed` once its owner is purged: only its maker knows when the index is there to delete.
extension Tables {
    /// Fails if the budget has no room. Its last index is only for changing a passcode, which holds two for a moment.
    func reserveGuard(_ slot: [UInt8], for holder: GuardHolder, budget: Int) throws {
        let isChange: Bool = try holder.alias == nil && guardCount(where: "state = 'kept' AND \(holder.matching)") > 0
        var limits: [(what: String, most: Int, rows: SQL)] = [
            ("TPM guards", isChange ? budget : max(budget - 1, 0), "1")
        ]
        if holder.alias != nil {
            limits.append(("TPM guards for PINs", budget / 2, "alias != ''"))
            limits += [holder.owner, holder.owner.account].map {
                ("TPM guards for PINs of \($0)", $0.share(of: Limits.pinGuards), "alias != '' AND \(within($0))")
            }
        }
        for limit in limits where try guardCount(where: limit.rows) >= limit.most {
            throw KeystoreError.limitExceeded(what: limit.what, limit: limit.most)
        }
        try insertGuard(slot, for: holder, state: "reserved")
    }

    func keepGuard(_ slot: [UInt8]) throws {
        // A purge may have doomed it meanwhile.
        guard try database.execute("UPDATE guards SET state = 'kept' WHERE slot = \(slot) AND state = 'reserved'") == 1
        else {
            throw KeystoreError.backendUnavailable(reason: "The owner was purged meanwhile. Try again.")
        }
    }

    func releaseGuard(of holder: GuardHolder) throws { try release(where: "state = 'kept' AND \(holder.matching)") }

    /// An owner's, and those of its apps.
    func releaseGuards(of owner: Owner) throws {
        try release(where: "state = 'kept' AND \(within(owner))")
        try database.execute("UPDATE guards SET state = 'doomed' WHERE state = 'reserved' AND \(within(owner))")
    }

    /// Those that were reserved and will never be kept, which is all but the ones being made.
    func releaseUnfinishedGuards(except making: Set<[UInt8]>) throws {
        let unfinished: SQL = "state IN ('reserved', 'doomed')"
        for slot in try database.rows("SELECT slot FROM guards WHERE \(unfinished)").compactMap({ $0.blob(0) })
        where !making.contains(slot) {
            try release(where: "\(unfinished) AND slot = \(slot)")
        }
    }

    /// Takes over the indices of the store that this one replaces, to delete them.
    func inheritGuards(_ slots: [[UInt8]]) throws {
        for slot in slots { try insertGuard(slot, for: GuardHolder(owner: .user(0), alias: nil), state: "released") }
    }

    /// Leaves out rows whose tag is wrong: they could name another program's index.
    func guardSlots(onlyReleased: Bool) throws -> [[UInt8]] {
        try database.rows("SELECT slot, tag FROM guards WHERE state = 'released' OR NOT \(onlyReleased ? 1 : 0)")
            .compactMap { row in
                guard let slot = row.blob(0), try deviceKey.tag("guard", slot).equalsInConstantTime(row.blob(1) ?? [])
                else { return nil }
                return slot
            }
    }

    func forgetGuard(_ slot: [UInt8]) throws { try database.execute("DELETE FROM guards WHERE slot = \(slot)") }

    private func insertGuard(_ slot: [UInt8], for holder: GuardHolder, state: String) throws {
        let (owner, alias): (String, String) = (holder.owner.description, holder.alias?.description ?? "")
        try database.execute(
            "INSERT INTO guards VALUES (\(slot), \(owner), \(alias), \(state), \(try deviceKey.tag("guard", slot)))")
    }

    private func release(where condition: SQL) throws {
        try database.execute("UPDATE guards SET state = 'released' WHERE \(condition)")
    }

    private func guardCount(where condition: SQL) throws -> Int {
        try database.integer("SELECT count(*) FROM guards WHERE \(condition)") ?? 0
    }
}
