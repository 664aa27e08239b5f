/// The locks and unlocks so far, and what the login manager has said. It needs no store and outlives one, so a lock
/// always has somewhere to take effect. It gives each user's lock its first state.
final class LockStates: Sendable {
    private struct Seat {
        /// For a user without a passcode.
        var lock: LockState
        var locks: UInt64 = 0
        var last: SeatEvent?
        var hasUnlocked: Bool = false
    }

    private struct State {
        var seats: [UInt32: Seat] = [:]
        var sleeps: UInt64 = 0
        /// Those who were locked when the daemon last ran.
        var lockedBefore: Set<UInt32> = []

        subscript(uid: UInt32) -> Seat {
            get { seats[uid] ?? Seat(lock: sleeps > 0 ? .locked : .unlocked) }
            set { seats[uid] = newValue }
        }
    }

    private let state: RankedLock<State> = RankedLock(.lockStates, State())

    func note(_ event: SeatEvent, of uid: UInt32) {
        state.withLock { state in
            // Whoever is locked when they are first heard of has not unlocked since the daemon started.
            if state.seats[uid] == nil, event != .screenFound { state[uid].lock = .neverUnlocked }
            state[uid].last = event
        }
        switch event {
        case .screenUnlocked: noteUnlock(of: uid)
        case .screenLocked, .loggedOut: noteLock(of: uid)
        case .screenFound: break
        }
    }

    func noteEarlierLocks(of uids: Set<UInt32>) { state.withLock { $0.lockedBefore = uids } }

    func noteLock(of uid: UInt32) {
        state.withLock { state in
            if state[uid].lock == .unlocked { state[uid].lock = .locked }
            state[uid].locks += 1
        }
    }

    func noteSleep() {
        state.withLock { state in
            state.sleeps += 1
            for (uid, seat) in state.seats where seat.lock == .unlocked { state[uid].lock = .locked }
        }
    }

    /// Someone has shown that they are there. Some screen lockers say when they lock, and never when they unlock.
    func noteUnlock(of uid: UInt32) {
        state.withLock { state in
            state[uid].lock = .unlocked
            state[uid].hasUnlocked = true
            if state[uid].last == .screenLocked { state[uid].last = .screenUnlocked }
        }
    }

    var uids: [UInt32] { state.withLock { Array($0.seats.keys) } }

    func isScreenLocked(_ uid: UInt32) -> Bool { state.withLock { $0[uid].last == .screenLocked } }

    /// Whether the user is logged in on a seat or at a remote desktop.
    func hasScreen(_ uid: UInt32) -> Bool { state.withLock { $0[uid].last ?? .loggedOut != .loggedOut } }

    /// The lock of a user without a passcode, of whom nothing else is known.
    func firstState(of uid: UInt32) -> LockState {
        state.withLock { state in
            let isStillLocked = state.lockedBefore.contains(uid) && !state[uid].hasUnlocked
            return state[uid].lock == .unlocked && isStillLocked ? .locked : state[uid].lock
        }
    }

    /// The epoch of a user who is not in memory. Each lock raises it.
    func firstEpoch(of uid: UInt32) -> UInt64 { state.withLock { $0[uid].locks + $0.sleeps } }
}

enum LockState: CaseIterable, Sendable {
    /// Locked ever since the daemon started.
    case neverUnlocked
    case locked
    case unlocked
}
