import KeystoreAPI

/// Shares out the TPM's NV indices.
///
/// The last one is kept for changing a passcode, which holds two for a moment. PINs get half at most. An account that
/// has a PIN's guard never takes the last that another could get.
struct GuardBudget {
    /// `MaxTPMGuards=`.
    let size: Int
    /// One for each index in use.
    let holders: [GuardHolder]

    /// `isSuccessor` says that the new guard takes the place of one of `holders`, which is freed afterwards.
    func checkRoom(for holder: GuardHolder, isSuccessor: Bool) throws(KeystoreError) {
        func require(_ count: Int, below limit: Int, _ what: String) throws(KeystoreError) {
            guard count < limit else { throw .limitExceeded(what: what, limit: max(limit, 0)) }
        }
        guard !holder.isPasscode else {
            return try require(holders.count, below: isSuccessor ? size : size - 1, "TPM guards")
        }
        let pool = size / 2
        let share = min(Limits.pinGuards, max(pool - 1, 1))
        let byAccount = Dictionary(grouping: holders.filter { !$0.isPasscode }.map(\.owner), by: \.account)
        let own = byAccount[holder.owner.account] ?? []
        let extra = isSuccessor ? 1 : 0
        let leftForOthers = own.isEmpty ? 0 : 1
        try require(own.count, below: share + extra, "TPM guards for PINs of \(holder.owner.account)")
        try require(
            own.count { $0 == holder.owner }, below: holder.owner.share(of: share) + extra,
            "TPM guards for PINs of \(holder.owner)")
        try require(holders.count, below: size - 1 - leftForOthers, "TPM guards")
        // A successor beyond its account's share is not counted, so keeping its predecessor takes nothing from others.
        let inPool = byAccount.values.reduce(0) { $0 + min($1.count, share) }
        try require(inPool, below: isSuccessor ? pool + 1 : pool - leftForOthers, "TPM guards for PINs")
    }
}
