import KeystoreAPI
import KeystorePOSIX

/// The outcome of one call for a task: whichever of the reply and a cancellation comes first.
final class Answer<Value: Sendable>: Sendable {
    typealias Outcome = Result<Value, KeystoreError>

    private struct State {
        var outcome: Outcome?
        var continuation: CheckedContinuation<Outcome, Never>?
    }

    private let state: Guarded<State> = Guarded(State())

    var isSettled: Bool { state.withLock { $0.outcome != nil } }

    /// Waits until the work that `start` begins has settled it, or the task is cancelled.
    func value(cancelling cancellation: Cancellation? = nil, after start: () -> Void) async throws(KeystoreError)
        -> Value
    {
        try await withTaskCancellationHandler {
            await withCheckedContinuation { continuation in
                let outcome = state.withLock { state in
                    state.continuation = continuation
                    return state.outcome
                }
                if let outcome { continuation.resume(returning: outcome) } else { start() }
            }
        } onCancel: {
            settle(.failure(.cancelled))
            cancellation?.cancel()
        }.get()
    }

    func settle(_ outcome: Outcome) {
        let continuation: CheckedContinuation<Outcome, Never>? = state.withLock { state in
            guard state.outcome == nil else { return nil }
            state.outcome = outcome
            return state.continuation
        }
        continuation?.resume(returning: outcome)
    }
}
