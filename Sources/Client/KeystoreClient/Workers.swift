import KeystoreAPI
import KeystorePOSIX

/// Runs blocking calls for `async` callers, off the cooperative threads.
///
/// Threads start on demand and end when no call waits. Their number is bounded, so that a thousand tasks queue here
/// instead of meeting the daemon's limit on connections. Calls that may wait for the same prompt share a lane, which gets
/// only some of the threads.
final class Workers: Sendable {
    private static let maxThreads: Int = 32
    private static let maxInLane: Int = 8

    private struct Job {
        let lane: String
        let run: @Sendable () -> Void
    }

    private struct State {
        /// Those that wait only for a thread.
        var ready: Queue<Job> = Queue()
        /// How many jobs of each lane are ready or running, and those that wait behind them.
        var lanes: [String: (admitted: Int, behind: Queue<Job>)] = [:]
        var threads: Int = 0

        /// Follows a job of `lane` that has ended, and gives its thread the next.
        mutating func next(after lane: String?) -> Job? {
            if let lane {
                if let job = lanes[lane]?.behind.popFirst() { ready.append(job) } else { lanes[lane]?.admitted -= 1 }
                if lanes[lane]?.admitted == 0 { lanes[lane] = nil }
            }
            if ready.isEmpty { threads -= 1 }
            return ready.popFirst()
        }
    }

    private let state: Monitor<State> = Monitor(State())

    func run<Value: Sendable>(
        in lane: String = "", _ body: @escaping @Sendable (Cancellation) throws(KeystoreError) -> Value
    ) async throws(KeystoreError) -> Value {
        let cancellation = Cancellation()
        let answer: Answer<Value> = Answer()
        return try await answer.value(cancelling: cancellation) {
            let failure = submit(
                Job(lane: lane) {
                    guard !answer.isSettled else { return }
                    answer.settle(Result { () throws(KeystoreError) in try body(cancellation) })
                })
            if let failure { answer.settle(.failure(.unreachable(socket: "its socket", reason: failure.description))) }
        }
    }

    /// Returns an error only if no thread will ever run `job`.
    private func submit(_ job: Job) -> SystemError? {
        state.change { state in
            guard state.lanes[job.lane]?.admitted != Self.maxInLane else {
                state.lanes[job.lane]?.behind.append(job)
                return nil
            }
            if state.threads < Self.maxThreads {
                do throws(SystemError) {
                    try Threads.spawn { self.work() }
                    state.threads += 1
                } catch {
                    if state.threads == 0 { return error }
                }
            }
            state.lanes[job.lane, default: (0, Queue())].admitted += 1
            state.ready.append(job)
            return nil
        }
    }

    private func work() {
        var lane: String?
        while let job = state.change({ $0.next(after: lane) }) {
            job.run()
            lane = job.lane
        }
    }
}
