import POSIX

/// What the login manager has said so far. It outlives a store, and gives each user's lock its first state.
final class Seats: Sendable {
    private struct Seat {
        var last: SeatEvent
        /// For a user without a passcode.
        var lock: LockState
    }

    private let state: Guarded<(seats: [UInt32: Seat], hasSlept: Bool)> = Guarded(([:], false))

    func note(_ event: SeatEvent, of uid: UInt32) {
        state.withLock { state in
            let wasUnlocked: Bool = state.seats[uid].map { $0.lock != .neverUnlocked } ?? false
            state.seats[uid] = Seat(
                last: event, lock: event == .screenUnlocked ? .unlocked : wasUnlocked ? .locked : .neverUnlocked)
        }
    }

    func noteSleep() {
        state.withLock { state in
            state.hasSlept = true
            state.seats = state.seats.mapValues { Seat(last: $0.last, lock: $0.lock == .unlocked ? .locked : $0.lock) }
        }
    }

    /// Someone has shown that they are there. Some screen lockers say when they lock, and never when they unlock.
    func notePresence(of uid: UInt32) { state.withLock { $0.seats[uid]?.last = .screenUnlocked } }

    func isScreenLocked(_ uid: UInt32) -> Bool { state.withLock { $0.seats[uid]?.last == .screenLocked } }

    /// The lock of a user without a passcode, of whom nothing else is known.
    func firstState(of uid: UInt32) -> LockState {
        state.withLock { $0.seats[uid]?.lock ?? ($0.hasSlept ? .locked : .unlocked) }
    }
}

enum LockState: CaseIterable, Sendable {
    /// Locked ever since the daemon started.
    case neverUnlocked
    case locked
    case unlocked
}
