import KeystorePOSIX

/// Writes that their callers need not wait for while the store is busy. They run in order, on a thread that lasts as
/// long as there are any.
final class WriteQueue: Sendable {
    private struct State {
        /// The first is the one that runs.
        var jobs: [@Sendable () -> Void] = []
        var done: Int = 0
    }

    private static let capacity: Int = 16_384

    private let state: RankedMonitor<State> = RankedMonitor(.writeQueue, State())

    var isEmpty: Bool { state.read(\.jobs.isEmpty) }

    /// The job is dropped if too many wait, or if no thread can be had. Returns whether it will run.
    @discardableResult
    func add(_ job: @escaping @Sendable () -> Void) -> Bool {
        let isAdded = try? state.change { state in
            guard state.jobs.count < Self.capacity else { return false }
            if state.jobs.isEmpty { try Threads.spawn { self.work() } }
            state.jobs.append(job)
            return true
        }
        return isAdded ?? false
    }

    /// Waits for the jobs that were added so far, until `deadline` if there is one.
    func finish(by deadline: Duration? = nil) {
        let count = state.read { $0.done + $0.jobs.count }
        func hasFinished(_ state: inout State) -> Void? { state.done >= count ? () : nil }
        if let deadline { _ = state.wait(until: deadline, for: hasFinished) } else { state.wait(for: hasFinished) }
    }

    private func work() {
        var next = state.read(\.jobs.first)
        while let job = next {
            job()
            next = state.change { state in
                state.jobs.removeFirst()
                state.done += 1
                return state.jobs.first
            }
        }
    }
}
