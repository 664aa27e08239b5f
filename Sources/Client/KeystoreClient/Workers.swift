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
        var waiting: ArraySlice<Job> = []
        var threads: Int = 0
    }

    private let state: Monitor<State> = Monitor(State())

    func run<Value: Sendable>(
        _ body: @escaping @Sendable (Cancellation) throws(KeystoreError) -> Value
    ) async throws(KeystoreError) -> Value {
        let cancellation = Cancellation()
        let answer: Answer<Value> = Answer()
        return try await withTaskCancellationHandler {
            await withCheckedContinuation { continuation in
                answer.deliver(to: continuation)
                let failure = submit {
                    guard !answer.isSettled else { return }
                    answer.settle(Result { () throws(KeystoreError) in try body(cancellation) })
                }
                if let failure {
                    answer.settle(.failure(.unreachable(socket: "its socket", reason: failure.description)))
                }
            }
        } onCancel: {
            answer.settle(.failure(.cancelled))
            cancellation.cancel()
        }.get()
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
            guard let job = state.waiting.first else {
                state.threads -= 1
                return nil
            }
            // A slice keeps what it drops, and a job holds its call's secrets.
            state.waiting[state.waiting.startIndex] = {}
            state.waiting.removeFirst()
            return job
        }) {
            job()
        }
    }
}

/// The outcome of one call: whichever of the reply and a cancellation comes first.
private final class Answer<Value: Sendable>: Sendable {
    typealias Outcome = Result<Value, KeystoreError>

    private let state: Monitor<(outcome: Outcome?, continuation: CheckedContinuation<Outcome, Never>?)> = Monitor(
        (nil, nil))

    var isSettled: Bool { state.read { $0.outcome != nil } }

    func deliver(to continuation: CheckedContinuation<Outcome, Never>) {
        let outcome = state.change { state in
            state.continuation = continuation
            return state.outcome
        }
        if let outcome { continuation.resume(returning: outcome) }
    }

    func settle(_ outcome: Outcome) {
        let continuation: CheckedContinuation<Outcome, Never>? = state.change { state in
            guard state.outcome == nil else { return nil }
            state.outcome = outcome
            return state.continuation
        }
        continuation?.resume(returning: outcome)
    }
}
