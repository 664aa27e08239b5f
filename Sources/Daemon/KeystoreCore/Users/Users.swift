import KeystoreAPI
import POSIX

/// The users of an open store, each brought into memory when first needed, and what locks and unlocks them.
final class Users: Sendable {
    private let store: Store
    private let chip: (any Chip)?
    private let audit: Audit
    private let leases: Leases
    private let time: any TimeSource
    let seats: Seats
    private let users: Guarded<[UInt32: User]> = Guarded([:])

    init(store: Store, chip: (any Chip)?, audit: Audit, leases: Leases, seats: Seats, time: any TimeSource) {
        (self.store, self.chip, self.audit, self.seats, self.time) = (store, chip, audit, seats, time)
        self.leases = leases
    }

    var all: [User] { users.withLock { Array($0.values) } }

    func ifInMemory(_ uid: UInt32) -> User? { users.withLock { $0[uid] } }

    func user(_ uid: UInt32) throws -> User {
        if let user = ifInMemory(uid) { return user }
        // Under the store's lock no passcode can be set meanwhile, and under ours no seat event can be missed.
        return try store.read(for: .user(uid)) { tables in
            let hasPasscode: Bool = try tables.user(uid)?.passcode != nil
            return users.withLock { users in
                let lock: LockState = hasPasscode ? .neverUnlocked : seats.firstState(of: uid)
                let user: User = users[uid] ?? User(uid: uid, lock: lock, hasPasscode: hasPasscode, time: time)
                users[uid] = user
                return user
            }
        }
    }

    /// Returns once nothing that the lock closes is left in memory or in the TPM, and whether the user was unlocked.
    @discardableResult
    func lock(_ user: User) -> Bool {
        let wasUnlocked: Bool = beginLocking(user)
        finishLocking([user])
        if wasUnlocked { leases.save(of: .user(user.uid)) }
        return wasUnlocked
    }

    /// No user's lock waits for the disk. Sleep may end in a power cut, so services' leases are saved too.
    func lockAll() {
        let users: [User] = all
        let changed: [User] = users.filter(beginLocking)
        finishLocking(users)
        leases.save(of: nil)
        for user in changed { record("lock", of: user) }
    }

    /// The login manager's word locks anyone, and unlocks only a user without a passcode: any of the user's processes
    /// can make it say "unlocked". This does not wait for the TPM, since other users' events wait for this.
    func follow(_ event: SeatEvent, of user: User) {
        let before: User.Snapshot = user.snapshot
        if event != .screenUnlocked {
            guard beginLocking(user) else { return }
            leases.save(of: .user(user.uid))
            record("lock", of: user)
        } else if before.lock != .unlocked, (try? user.unlock(with: nil, asOf: before.epoch)) != nil {
            record("unlock", of: user)
        }
    }

    /// Releases the keys that a lock closes. A use that a lock overtakes calls this too, as it may have opened one since.
    func closeKeys(of user: User) {
        store.cache.closeKeys { $0.name.owner.uid == user.uid && $0.facts.policy.lockClass == .whenUnlocked }
    }

    private func beginLocking(_ user: User) -> Bool {
        defer { closeKeys(of: user) }
        return user.lock()
    }

    private func finishLocking(_ users: [User]) {
        for user in users { user.awaitEarlierUses() }
        chip?.finishUnloading()
    }

    private func record(_ operation: String, of user: User) {
        audit.record(.passcode, operation, nil, "ok", of: .user(user.uid), by: nil)
    }
}
