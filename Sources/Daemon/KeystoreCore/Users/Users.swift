import KeystoreAPI
import KeystorePOSIX

/// The users of an open store, each brought into memory when first needed, and what locks and unlocks them.
///
/// A lock takes effect in memory, and waits for neither the store nor the TPM before it does. Its writes follow.
final class Users: Sendable {
    /// How long `Lock` and sleep wait for what is left to do once a lock is in force. logind waits 5 s for the latter.
    private static let lockTimeout: Duration = .seconds(1)
    private static let sleepTimeout: Duration = .seconds(4)

    private let store: OpenStore
    private let chip: (any Chip)?
    private let audit: Audit
    private let leases: Leases
    private let time: any TimeSource
    private let lockStates: LockStates
    private let users: RankedLock<[UInt32: User]> = RankedLock(.users, [:])
    /// Those whom the store has as locked, or will have once its write queue is empty.
    private let savedLocks: RankedLock<Set<UInt32>>

    init(
        store: OpenStore, chip: (any Chip)?, audit: Audit, leases: Leases, lockStates: LockStates, time: any TimeSource
    ) throws {
        self.store = store
        self.chip = chip
        self.audit = audit
        self.lockStates = lockStates
        self.time = time
        self.leases = leases
        let locked = try store.read(for: .user(0)) { try $0.lockedUIDs(inBoot: time.bootID) }
        lockStates.noteEarlierLocks(of: locked)
        savedLocks = RankedLock(.savedLocks, locked)
    }

    private var all: [User] { users.withLock { Array($0.values) } }

    func ifInMemory(_ uid: UInt32) -> User? { users.withLock { $0[uid] } }

    /// The epoch is that of this call's start, however long the user takes to load, so that a lock meanwhile is seen.
    func userAndEpoch(_ uid: UInt32) throws -> (User, UInt64) {
        let epoch = ifInMemory(uid)?.snapshot.epoch ?? lockStates.firstEpoch(of: uid)
        return (try user(uid), epoch)
    }

    func user(_ uid: UInt32) throws -> User {
        if let user = ifInMemory(uid) { return user }
        // Under the store's lock no passcode can be set meanwhile, and under ours no seat event can be missed.
        return try store.read(for: .user(uid)) { tables in
            let hasPasscode = try tables.user(uid)?.passcode != nil
            return users.withLock { users in
                let lock = hasPasscode ? .neverUnlocked : lockStates.firstState(of: uid)
                let user =
                    users[uid]
                    ?? User(
                        uid: uid, lock: lock, epoch: lockStates.firstEpoch(of: uid), hasPasscode: hasPasscode,
                        time: time)
                users[uid] = user
                return user
            }
        }
    }

    func passcode(of uid: UInt32) throws -> UserRecord.Passcode? {
        try store.read(for: .user(uid)) { try $0.user(uid) }?.passcode
    }

    /// A damaged user record reads as no passcode, which claims the least.
    func hasPasscode(guarding record: GatedRecord) -> Bool {
        Gate.user(of: record).flatMap { try? user($0) }?.snapshot.hasPasscode ?? false
    }

    /// 0 without a passcode, or if the user's record cannot be read.
    func passcodeAttemptsLeft(of user: User) -> Int { (try? passcode(of: user.uid))?.guardRecord.attemptsLeft ?? 0 }

    func isScreenLocked(_ user: User) -> Bool { lockStates.isScreenLocked(user.uid) }

    func hasScreen(_ user: User) -> Bool { lockStates.hasScreen(user.uid) }

    /// Fails if there has been a lock since `epoch`.
    func unlock(_ user: User, with secret: UserSecret?, asOf epoch: UInt64) throws {
        try user.unlock(with: secret, asOf: epoch)
        lockStates.noteUnlock(of: user.uid)
        saveLock(of: user.uid)
    }

    /// Follows a purge.
    func restartWithoutPasscode(_ uid: UInt32) { ifInMemory(uid)?.restart(as: lockStates.firstState(of: uid)) }

    /// Ends the prompts and the lasting approvals of an owner's records that are gone: one, or with nil all.
    func endApprovals(of owner: Owner, only id: RecordID?, with error: KeystoreError) {
        guard let user = owner.uid.flatMap(ifInMemory) else { return }
        user.prompts.endAll(with: error) { $0.record.owner == owner && (id == nil || $0.record.id == id) }
        user.dropGrants { $0.owner == owner && (id == nil || $0.record == id) }
    }

    /// Ends all prompts and watches.
    func dismissWaiters() {
        for user in all { user.dismiss() }
    }

    /// Call it after `LockStates.noteLock`. Unless the TPM or the store is slow, nothing that the lock closes is left in memory
    /// or in the TPM when it returns.
    func lock(_ uid: UInt32, by caller: Caller?) {
        saveLock(of: uid)
        guard let user = ifInMemory(uid) else {
            // No key is open, and finding out whether this changes anything would wait for the store.
            audit.note(.lock, of: .user(uid), by: caller)
            return store.writeQueue.finish(by: Clocks.monotonic + Self.lockTimeout)
        }
        beginLocking(user, by: caller)
        finishLocking([user], within: Self.lockTimeout)
    }

    /// Sleep may end in a power cut, so services' leases are saved too.
    func lockAll() {
        let users = all
        for user in users { beginLocking(user, by: nil) }
        for uid in lockStates.uids + users.map(\.uid) { saveLock(of: uid) }
        store.writeQueue.add { [leases] in leases.save(of: nil) }
        finishLocking(users, within: Self.sleepTimeout)
    }

    /// Obeys the login manager. This waits for nothing, since other users' events wait for this.
    func follow(_ event: SeatEvent, of uid: UInt32) {
        defer { saveLock(of: uid) }
        guard let user = ifInMemory(uid) else { return }
        switch event {
        case .screenLocked, .loggedOut: beginLocking(user, by: nil)
        case .screenFound: break
        case .screenUnlocked:
            let before = user.snapshot
            guard Gate.screenUnlocks(before), (try? user.unlock(with: nil, asOf: before.epoch)) != nil else { return }
            audit.note(.unlock, of: .user(uid), by: nil)
        }
    }

    /// Lets the lock of a user without a passcode outlast a restart of the daemon. Call it after a change in `lockStates`.
    private func saveLock(of uid: UInt32) {
        savedLocks.withLock { saved in
            let isLocked = lockStates.firstState(of: uid) != .unlocked
            guard isLocked ? saved.insert(uid).inserted : saved.remove(uid) != nil else { return }
            store.writeQueue.add { [store, time] in
                try? store.write(for: .user(uid), durably: false) {
                    try $0.saveLock(of: uid, inBoot: isLocked ? time.bootID : nil)
                }
            }
        }
    }

    /// Releases the keys that a lock closes. A use that a lock overtakes calls this too, as it may have opened one since.
    func closeKeys(of user: User) {
        store.cache.closeKeys { $0.owner.uid == user.uid && !Gate.isOpen($0.restrictions.accessClass, while: .locked) }
    }

    private func beginLocking(_ user: User, by caller: Caller?) {
        let wasUnlocked = user.lock()
        closeKeys(of: user)
        guard wasUnlocked else { return }
        audit.note(.lock, of: .user(user.uid), by: caller)
        store.writeQueue.add { [leases] in leases.save(of: .user(user.uid)) }
    }

    private func finishLocking(_ users: [User], within timeout: Duration) {
        let deadline = Clocks.monotonic + timeout
        for user in users { user.awaitEarlierUses(until: deadline) }
        chip?.finishUnloading(by: deadline)
        store.writeQueue.finish(by: deadline)
    }
}
