import Synchronization

/// What the login manager has said so far. It outlives a store, and gives each user's lock its first state.
final class Seats: Sendable {
    private let state: Mutex<(last: [UInt32: SeatEvent], hasSlept: Bool)> = Mutex(([:], false))

    func note(_ event: SeatEvent, of uid: UInt32) { state.withLock { $0.last[uid] = event } }

    func noteSleep() { state.withLock { $0.hasSlept = true } }

    /// Someone has shown that they are there. Some screen lockers say when they lock, and never when they unlock.
    func notePresence(of uid: UInt32) { state.withLock { if $0.last[uid] != nil { $0.last[uid] = .screenUnlocked } } }

    func isScreenLocked(_ uid: UInt32) -> Bool { state.withLock { $0.last[uid] == .screenLocked } }

    /// The lock of a user without a passcode, of whom nothing else is known.
    func firstState(of uid: UInt32) -> LockState {
        state.withLock { state in
            guard state.last[uid] ?? .screenUnlocked == .screenUnlocked else { return .neverUnlocked }
            return state.hasSlept ? .locked : .unlocked
        }
    }
}

enum LockState: CaseIterable, Sendable {
    /// Locked ever since the daemon started.
    case neverUnlocked
    case locked
    case unlocked
}
