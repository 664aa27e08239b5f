import KeystoreAPI
import KeystoreJSON
import KeystorePOSIX

/// Which account each uid's keys belong to. A uid outlives its account, and `adduser` hands it to the next person.
///
/// An account of another name is refused until root says whose the keys are. Nothing is deleted, because a renamed
/// account looks just the same.
final class UIDClaims: Sendable {
    /// A name that was looked up before the store was locked.
    struct Claim {
        fileprivate let claims: UIDClaims
        fileprivate let account: (uid: UInt32, name: String)?

        /// Call it in the transaction that first stores something of the uid. An earlier claim stays.
        func record(in tables: Tables) throws {
            guard let (uid, name) = account, claims.name(of: uid) == nil else { return }
            try claims.save(name, of: uid, in: tables)
        }
    }

    private let directory: any AccountDirectory
    private let daemonUID: UInt32
    /// Empty for a uid that had no account.
    private let names: RankedLock<[UInt32: String]>

    /// Uids whose keys come from format 1 go to the accounts that have them now. One whose lookup fails waits for the next
    /// start. The upgrade lists them: if they were inferred here, damage could make one up and have a damaged store written to.
    init(in store: OpenStore, directory: any AccountDirectory, daemonUID: UInt32) throws {
        let (recorded, unclaimed) = try store.read(for: .user(0)) { (try $0.accountNames(), try $0.unclaimedUIDs()) }
        let found = unclaimed.compactMap { uid in try? (uid, directory.name(of: uid) ?? "") }
        self.directory = directory
        self.daemonUID = daemonUID
        self.names = RankedLock(.uidClaims, recorded.merging(found) { first, _ in first })
        guard !found.isEmpty else { return }
        // On a full disk they last until the daemon stops.
        try? store.write(for: .user(0)) { tables in
            for (uid, name) in found { try tables.saveAccountName(name, of: uid) }
        }
    }

    func claim(for owner: Owner) throws -> Claim {
        guard let uid = owner.uid, name(of: uid) == nil else { return Claim(claims: self, account: nil) }
        return Claim(claims: self, account: (uid, try directory.name(of: uid) ?? ""))
    }

    /// Refuses a uid that has changed hands. `account` remembers the lookup, which can stall.
    func check(_ uid: UInt32, named account: AccountName) throws {
        try Gate.checkAccount(
            of: uid, recorded: name(of: uid), present: account.value(of: uid, in: directory), daemonUID: daemonUID)
    }

    func presentAccount(of uid: UInt32) throws -> String? { try directory.name(of: uid) }

    /// Nil forgets the uid.
    func save(_ name: String?, of uid: UInt32, in tables: Tables) throws {
        try tables.saveAccountName(name, of: uid)
        tables.afterCommit { self.names.withLock { $0[uid] = name } }
    }

    private func name(of uid: UInt32) -> String? { names.withLock { $0[uid] } }
}
