import KeystoreAPI
import KeystoreCryptography
import KeystorePOSIX
import SecretMemory

/// What is in memory of one user: their lock, the class keys that it holds, and approvals that still last.
///
/// Every lock begins a new epoch. Whatever was begun in an earlier one, be it a use, an approval or an unlock, is void.
final class User: Sendable {
    /// An approval that lasts. It is for one caller, one record and one scope.
    struct Grant: Sendable {
        struct Name: Hashable {
            let caller: Owner
            let record: RecordID
            /// The record's.
            let owner: Owner
            let scope: [UInt8]?
            /// Of the record's policy.
            var revision: Int = 0
        }

        /// On `TimeSource.sinceBoot`.
        let expiry: Duration
        let secrets: InnerSecrets
    }

    struct Snapshot: Sendable {
        let lock: LockState
        let hasPasscode: Bool
        let epoch: UInt64
        let hasFingersLeft: Bool
    }

    private struct State {
        var lock: LockState
        var hasPasscode: Bool
        var epoch: UInt64
        /// In a row. Memory is enough: a restart locks a user with a passcode, and no finger approves behind a lock.
        var wrongFingers: Int = 0
        /// Only for a user with a passcode. Another's are derived when they are needed.
        var classKeys: [KeyClass: PrivateKey] = [:]
        /// The uses that are under way, by the epoch in which they began.
        var uses: [UInt64: Int] = [:]
        /// The attempts to unlock that are under way, each by its number.
        var unlocks: Set<UInt64> = []
        var lastUnlock: UInt64 = 0
        var grants: [Grant.Name: Grant] = [:]
        var hasReaper: Bool = false
        var watchers: [Subscription<Bool>] = []
        var isDismissed: Bool = false

        var hasFingersLeft: Bool { wrongFingers < Limits.wrongFingers }

        mutating func move(to new: LockState) {
            if (lock == .unlocked) != (new == .unlocked) { for watcher in watchers { watcher.send(new != .unlocked) } }
            lock = new
        }
    }

    private static let cancellationCheck: Duration = .milliseconds(250)

    let uid: UInt32
    let prompts: PromptList = PromptList()
    private let time: any TimeSource
    private let state: RankedMonitor<State>

    init(uid: UInt32, lock: LockState, epoch: UInt64, hasPasscode: Bool, time: any TimeSource) {
        self.uid = uid
        self.time = time
        self.state = RankedMonitor(.user, State(lock: lock, hasPasscode: hasPasscode, epoch: epoch))
    }

    var snapshot: Snapshot {
        state.read {
            Snapshot(lock: $0.lock, hasPasscode: $0.hasPasscode, epoch: $0.epoch, hasFingersLeft: $0.hasFingersLeft)
        }
    }

    func classKey(_ keyClass: KeyClass) -> PrivateKey? { state.read { $0.classKeys[keyClass] } }

    /// Runs a use that a lock must wait for. It fails if there has been a lock since `epoch`.
    func during<Result>(_ epoch: UInt64, _ use: () throws -> Result) throws -> Result {
        try state.change { state in
            guard state.epoch == epoch else { throw KeystoreError.deviceLocked }
            state.uses[epoch, default: 0] += 1
        }
        defer { state.change { $0.uses[epoch] = $0.uses[epoch].flatMap { $0 > 1 ? $0 - 1 : nil } } }
        return try use()
    }

    /// Wipes the class key and the grants, and ends the prompts. Returns whether the user was unlocked.
    func lock() -> Bool {
        let (epoch, wasUnlocked) = state.change { state in
            let wasUnlocked = state.lock == .unlocked
            if wasUnlocked { state.move(to: .locked) }
            state.classKeys[.whenUnlocked] = nil
            state.grants = [:]
            state.epoch += 1
            return (state.epoch, wasUnlocked)
        }
        prompts.endAll(with: .deviceLocked) { $0.epoch < epoch }
        return wasUnlocked
    }

    /// Returns once no use from before the last lock is under way, or at `deadline`.
    func awaitEarlierUses(until deadline: Duration) {
        _ = state.wait(until: deadline) { state in state.uses.keys.contains { $0 < state.epoch } ? nil : () }
    }

    /// Runs `attempt`, which may unlock, so that `awaitUnlocks` waits for it.
    func unlocking<Result>(_ attempt: () throws -> Result) rethrows -> Result {
        let number = state.change { state in
            state.lastUnlock += 1
            state.unlocks.insert(state.lastUnlock)
            return state.lastUnlock
        }
        defer { state.change { _ = $0.unlocks.remove(number) } }
        return try attempt()
    }

    /// Returns once the attempts to unlock that are under way now have ended. It fails if there is a lock since `epoch`,
    /// or the call is cancelled.
    func awaitUnlocks(asOf epoch: UInt64, _ cancellation: CancellationToken) throws(KeystoreError) {
        let awaited = state.read { $0.unlocks }
        func hasEnded(_ state: inout State) -> Void? {
            state.unlocks.isDisjoint(with: awaited) || state.epoch != epoch ? () : nil
        }
        while state.wait(until: Clocks.monotonic + Self.cancellationCheck, for: hasEnded) == nil {
            guard !cancellation.isCancelled else { throw .cancelled }
        }
        guard snapshot.epoch == epoch else { throw .deviceLocked }
    }

    /// Unlocks, unless there has been a lock since `epoch`. `secret` is nil exactly for a user without a passcode.
    func unlock(with secret: UserSecret?, asOf epoch: UInt64) throws {
        let keys = try [.afterFirstUnlock, .whenUnlocked].reduce(into: [:]) {
            $0[$1] = try secret?.key(of: $1)
        }
        try state.change { state in
            guard state.epoch == epoch, state.hasPasscode == (secret != nil) else { throw KeystoreError.deviceLocked }
            state.classKeys = keys
            state.wrongFingers = 0
            state.move(to: .unlocked)
        }
        prompts.endUnlockPrompts()
    }

    /// Follows a passcode that was given or set, short of unlocking: it opens the class `afterFirstUnlock`, and the class
    /// `whenUnlocked` only for a user who is unlocked already.
    func adopt(_ secret: UserSecret) {
        let first = try? secret.key(of: .afterFirstUnlock)
        let whenUnlocked = try? secret.key(of: .whenUnlocked)
        state.change { state in
            state.hasPasscode = true
            state.classKeys[.afterFirstUnlock] = first
            state.classKeys[.whenUnlocked] = state.lock == .unlocked ? whenUnlocked : nil
            if state.lock == .neverUnlocked { state.lock = .locked }
        }
        prompts.endUnlockPrompts(for: .afterFirstUnlock)
    }

    /// Follows a purge, after which there is no passcode.
    func restart(as lock: LockState) {
        state.change { state in
            state.hasPasscode = false
            state.classKeys = [:]
            state.wrongFingers = 0
            state.move(to: lock)
        }
    }

    /// Returns how many more fingers may be tried.
    func countWrongFinger() -> Int {
        state.change { state in
            state.wrongFingers += 1
            return max(Limits.wrongFingers - state.wrongFingers, 0)
        }
    }

    /// A match starts the count afresh, unless it comes too late. Returns whether it counts.
    func acceptFinger() -> Bool {
        state.change { state in
            if state.hasFingersLeft { state.wrongFingers = 0 }
            return state.hasFingersLeft
        }
    }

    func forgetWrongFingers() { state.change { $0.wrongFingers = 0 } }

    func grant(_ name: Grant.Name) -> Grant? { state.read { liveGrant(name, in: $0) } }

    private func liveGrant(_ name: Grant.Name, in state: State) -> Grant? {
        state.grants[name].flatMap { time.sinceBoot < $0.expiry ? $0 : nil }
    }

    /// Has a call wait for the user. False if there is no need, since another call has obtained a grant that covers it.
    func post(_ subject: PromptSubject, offering methods: [Method]) throws -> Bool {
        try state.read { state in
            if case .grant(let name) = subject.cover, liveGrant(name, in: state) != nil { return false }
            try prompts.post(subject, offering: methods)
            return true
        }
    }

    /// It also serves the calls that wait for it. If there are too many, the one that would end first makes room.
    func add(_ grant: Grant, as name: Grant.Name, in epoch: UInt64) throws {
        try state.change { state in
            guard state.epoch == epoch else { return }
            if !state.hasReaper { try Threads.spawn { self.reapGrants() } }
            state.hasReaper = true
            state.grants[name] = nil
            if state.grants.count >= Limits.grants,
                let first = state.grants.min(by: { $0.value.expiry < $1.value.expiry })
            {
                state.grants[first.key] = nil
            }
            state.grants[name] = grant
            prompts.endPrompts(coveredBy: name)
        }
    }

    /// Lets the approvals for a named secret outlast its value, which only the passcode might open again.
    func carryGrants(for record: GatedRecord, over value: SecretBytes) {
        state.change { state in
            for (name, grant) in state.grants
            where name.record == record.id && grant.secrets.version == record.version - 1 {
                let secrets = InnerSecrets(current: value, previous: grant.secrets.current, version: record.version)
                state.grants[name] = Grant(expiry: grant.expiry, secrets: secrets)
            }
        }
    }

    func dropGrants(where isDropped: (Grant.Name) -> Bool) {
        state.change { $0.grants = $0.grants.filter { !isDropped($0.key) } }
    }

    /// `body` gets the present state at once, and then every change.
    func watch(_ body: (Subscription<Bool>) throws -> Void) throws {
        let watcher: Subscription<Bool> = try Subscription()
        state.change { state in
            watcher.send(state.lock != .unlocked)
            if state.isDismissed { watcher.close() }
            state.watchers.append(watcher)
        }
        defer { state.change { $0.watchers.removeAll { $0 === watcher } } }
        try body(watcher)
    }

    /// Sends away everyone who waits, as the store closes.
    func dismiss() {
        prompts.close()
        state.change { state in
            state.grants = [:]
            state.isDismissed = true
            for watcher in state.watchers { watcher.close() }
        }
    }

    /// Wipes each grant's secret as it expires, and ends with the last one.
    private func reapGrants() {
        while let next = state.change({ state -> Duration? in
            state.grants = state.grants.filter { time.sinceBoot < $0.value.expiry }
            state.hasReaper = !state.grants.isEmpty
            return state.grants.values.map(\.expiry).min()
        }) {
            // The wait's own clock stands still in sleep, so it is never long.
            let deadline = Clocks.monotonic + min(next - time.sinceBoot, .seconds(60))
            _ = state.wait(until: deadline) { $0.grants.values.map(\.expiry).min() == next ? nil : () }
        }
    }
}
