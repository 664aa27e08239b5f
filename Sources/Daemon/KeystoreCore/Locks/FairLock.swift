import KeystorePOSIX

/// A lock for each key, of which no more than `capacity` are held at once. Keys that wait are served in turn.
///
/// Each thread waits on a signal of its own, so a turn costs the same however many others wait.
struct FairLock<Key: Hashable & Sendable>: Sendable {
    private typealias Turn = Monitor<Bool>

    private struct State {
        /// The threads that wait for each key that is held or queued.
        var waiters: [Key: [Turn]] = [:]
        /// A key has one place here however many threads it brings.
        var queue: [Key] = []
        var held: Int = 0
    }

    private let rank: LockRank
    private let capacity: Int
    private let state: Guarded<State> = Guarded(State())

    init(_ rank: LockRank, capacity: Int = .max) {
        self.rank = rank
        self.capacity = capacity
    }

    var waiting: Int { state.withLock { $0.waiters.values.joined().count } }

    func withLock<Result>(for key: Key, _ body: () throws -> Result) throws -> Result {
        try rank.holding {
            enter(key)?.wait { $0 ? () : nil }
            defer { leave(key)?.change { $0 = true } }
            return try body()
        }
    }

    /// Nil if the lock was free, and is now held.
    private func enter(_ key: Key) -> Turn? {
        state.withLock { state in
            if state.waiters[key] == nil {
                state.waiters[key] = []
                guard state.held == capacity else {
                    state.held += 1
                    return nil
                }
                state.queue.append(key)
            }
            let turn = Turn(false)
            state.waiters[key]?.append(turn)
            return turn
        }
    }

    /// Returns whom the place passes to.
    private func leave(_ key: Key) -> Turn? {
        state.withLock { state in
            if state.waiters[key]?.isEmpty == true { state.waiters[key] = nil } else { state.queue.append(key) }
            guard !state.queue.isEmpty else {
                state.held -= 1
                return nil
            }
            let next = state.queue.removeFirst()
            return state.waiters[next]?.removeFirst()
        }
    }
}
