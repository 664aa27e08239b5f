import KeystoreAPI
import KeystorePOSIX

/// The users of an open store, each brought into memory when first needed, and what locks and unlocks them.
///
/// A lock takes effect in memory, and waits for neither the store nor the TPM before it does. Its writes follow.
final class Users: Sendable {
    /// How long `Lock` and sleep wait for what is left to do once a lock is in force. logind waits 5 s for the latter.
    private static let lockPatience: Duration = .seconds(1)
    private static let sleepPatience: Duration = .seconds(4)

    private let store: Store
    private let chip: (any Chip)?
    private let audit: Audit
    private let leases: Leases
    private let time: any TimeSource
    let seats: Seats
    private let users: Guarded<[UInt32: User]> = Guarded([:])
    /// Those whom the store has as locked, or will have once the backlog is done.
    private let savedLocks: Guarded<Set<UInt32>>

    init(store: Store, chip: (any Chip)?, audit: Audit, leases: Leases, seats: Seats, time: any TimeSource) throws {
        (self.store, self.chip, self.audit, self.seats, self.time) = (store, chip, audit, seats, time)
        self.leases = leases
        let locked = try store.read(for: .user(0)) { try $0.lockedUIDs(inBoot: time.bootID) }
        seats.noteEarlierLocks(of: locked)
        savedLocks = Guarded(locked)
    }

    var all: [User] { users.withLock { Array($0.values) } }

    func ifInMemory(_ uid: UInt32) -> User? { users.withLock { $0[uid] } }

    /// Read it before anything that can wait, so that a lock meanwhile is seen.
    func epoch(of uid: UInt32) -> UInt64 { ifInMemory(uid)?.snapshot.epoch ?? seats.firstEpoch(of: uid) }

    func user(_ uid: UInt32) throws -> User {
        if let user = ifInMemory(uid) { return user }
        // Under the store's lock no passcode can be set meanwhile, and under ours no seat event can be missed.
        return try store.read(for: .user(uid)) { tables in
            let hasPasscode: Bool = try tables.user(uid)?.passcode != nil
            return users.withLock { users in
                let lock: LockState = hasPasscode ? .neverUnlocked : seats.firstState(of: uid)
                let user: User =
                    users[uid]
                    ?? User(
                        uid: uid, lock: lock, epoch: seats.firstEpoch(of: uid), hasPasscode: hasPasscode, time: time)
                users[uid] = user
                return user
            }
        }
    }

    /// Call it after `Seats.noteLock`. Unless the TPM or the store is slow, nothing that the lock closes is left in memory
    /// or in the TPM when it returns.
    func lock(_ uid: UInt32, by caller: Owner?) {
        saveLock(of: uid)
        guard let user = ifInMemory(uid) else {
            // No key is open, and finding out whether this changes anything would wait for the store.
            record("lock", of: uid, by: caller)
            return store.backlog.finish(by: Clocks.monotonic + Self.lockPatience)
        }
        beginLocking(user, by: caller)
        finishLocking([user], within: Self.lockPatience)
    }

    /// Sleep may end in a power cut, so services' leases are saved too.
    func lockAll() {
        let users: [User] = all
        for user in users { beginLocking(user, by: nil) }
        for uid in seats.uids + users.map(\.uid) { saveLock(of: uid) }
        store.backlog.add { [leases] in leases.save(of: nil) }
        finishLocking(users, within: Self.sleepPatience)
    }

    /// The login manager's word locks anyone, and unlocks only a user without a passcode: any of the user's processes
    /// can make it say "unlocked". This waits for nothing, since other users' events wait for this.
    func follow(_ event: SeatEvent, of uid: UInt32) {
        defer { saveLock(of: uid) }
        guard let user = ifInMemory(uid) else { return }
        switch event {
        case .screenLocked, .loggedOut: beginLocking(user, by: nil)
        case .screenFound: break
        case .screenUnlocked:
            let before = user.snapshot
            guard before.lock != .unlocked, (try? user.unlock(with: nil, asOf: before.epoch)) != nil else { return }
            record("unlock", of: uid, by: nil)
        }
    }

    /// Lets the lock of a user without a passcode outlast a restart of the daemon. Call it after a change in `seats`.
    func saveLock(of uid: UInt32) {
        savedLocks.withLock { saved in
            let isLocked = seats.firstState(of: uid) != .unlocked
            guard isLocked ? saved.insert(uid).inserted : saved.remove(uid) != nil else { return }
            store.backlog.add { [store, time] in
                try? store.write(for: .user(uid), durably: false) {
                    try $0.saveLock(of: uid, inBoot: isLocked ? time.bootID : nil)
                }
            }
        }
    }

    /// Releases the keys that a lock closes. A use that a lock overtakes calls this too, as it may have opened one since.
    func closeKeys(of user: User) {
        store.cache.closeKeys { $0.name.owner.uid == user.uid && $0.facts.policy.lockClass == .whenUnlocked }
    }

    private func beginLocking(_ user: User, by caller: Owner?) {
        let wasUnlocked = user.lock()
        closeKeys(of: user)
        guard wasUnlocked else { return }
        record("lock", of: user.uid, by: caller)
        store.backlog.add { [leases] in leases.save(of: .user(user.uid)) }
    }

    private func finishLocking(_ users: [User], within patience: Duration) {
        let deadline = Clocks.monotonic + patience
        for user in users { user.awaitEarlierUses(until: deadline) }
        chip?.finishUnloading(by: deadline)
        store.backlog.finish(by: deadline)
    }

    private func record(_ operation: String, of uid: UInt32, by caller: Owner?) {
        audit.record(.passcode, operation, nil, "ok", of: .user(uid), by: caller == .user(uid) ? nil : caller)
    }
}
