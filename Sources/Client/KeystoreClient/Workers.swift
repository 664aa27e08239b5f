import KeystoreAPI
import KeystorePOSIX

/// Runs blocking calls for `async` callers, off the cooperative threads.
///
/// Threads start on demand and end when no call waits. Their number is bounded, so that a thousand tasks queue here
/// instead of meeting the daemon's limit on connections.
final class Workers: Sendable {
    private static let maxThreads: Int = 32

    private typealias Job = @Sendable () -> Void

    private struct State {
        var waiting: Queue<Job> = Queue()
        var threads: Int = 0
    }

    private let state: Monitor<State> = Monitor(State())

    func run<Value: Sendable>(
        _ body: @escaping @Sendable (Cancellation) throws(KeystoreError) -> Value
    ) async throws(KeystoreError) -> Value {
        let cancellation = Cancellation()
        let answer: Answer<Value> = Answer()
        return try await answer.value(cancelling: cancellation) {
            let failure = submit {
                guard !answer.isSettled else { return }
                answer.settle(Result { () throws(KeystoreError) in try body(cancellation) })
            }
            if let failure { answer.settle(.failure(.unreachable(socket: "its socket", reason: failure.description))) }
        }
    }

    /// Returns an error only if no thread will ever run `job`.
    private func submit(_ job: @escaping Job) -> SystemError? {
        state.change { state in
            if state.threads < Self.maxThreads {
                do throws(SystemError) {
                    try Threads.spawn { self.work() }
                    state.threads += 1
                } catch {
                    if state.threads == 0 { return error }
                }
            }
            state.waiting.append(job)
            return nil
        }
    }

    private func work() {
        while let job = state.change({ state -> Job? in
            if state.waiting.isEmpty { state.threads -= 1 }
            return state.waiting.popFirst()
        }) {
            job()
        }
    }
}
