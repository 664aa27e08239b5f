import KeystorePOSIX

/// A lock for each key, of which no more than `capacity` are held at once. Keys that wait are served in turn.
struct FairLock<Key: Hashable & Sendable>: Sendable {
    private let rank: LockRank
    private let capacity: Int
    private let state: Monitor<(holders: Set<Key>, queue: [Key])> = Monitor(([], []))

    init(_ rank: LockRank, capacity: Int = .max) {
        self.rank = rank
        self.capacity = capacity
    }

    func withLock<Result>(for key: Key, _ body: () throws -> Result) throws -> Result {
        try rank.holding {
            // A key has one place in the queue however many threads it brings.
            state.wait { state -> Void? in
                guard !state.holders.contains(key) else { return nil }
                if !state.queue.contains(key) { state.queue.append(key) }
                guard state.queue.prefix(capacity - state.holders.count).contains(key) else { return nil }
                state.queue.removeAll { $0 == key }
                state.holders.insert(key)
                return ()
            }
            defer { state.change { _ = $0.holders.remove(key) } }
            return try body()
        }
    }
}
