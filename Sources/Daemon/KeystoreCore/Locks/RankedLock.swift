import KeystorePOSIX

/// A `Guarded` with a place in the core's lock order.
struct RankedLock<State>: Sendable {
    private let rank: LockRank
    private let state: Guarded<State>

    init(_ rank: LockRank, _ state: State) {
        self.rank = rank
        self.state = Guarded(state)
    }

    func withLock<Result, Failure>(_ body: (inout State) throws(Failure) -> Result) throws(Failure) -> Result {
        try rank.holding { () throws(Failure) in try state.withLock(body) }
    }
}

/// A `Monitor` with a place in the core's lock order.
struct RankedMonitor<State>: Sendable {
    private let rank: LockRank
    private let state: Monitor<State>

    init(_ rank: LockRank, _ state: State) {
        self.rank = rank
        self.state = Monitor(state)
    }

    func read<Result, Failure>(_ body: (State) throws(Failure) -> Result) throws(Failure) -> Result {
        try rank.holding { () throws(Failure) in try state.read(body) }
    }

    func change<Result, Failure>(_ body: (inout State) throws(Failure) -> Result) throws(Failure) -> Result {
        try rank.holding { () throws(Failure) in try state.change(body) }
    }

    func wait<Result>(until deadline: Duration, for attempt: (inout State) -> Result?) -> Result? {
        rank.holding { state.wait(until: deadline, for: attempt) }
    }

    func wait<Result>(for attempt: (inout State) -> Result?) -> Result { rank.holding { state.wait(for: attempt) } }
}
