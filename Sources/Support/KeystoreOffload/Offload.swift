import KeystorePOSIX

/// Runs a blocking call for a task, on a thread of its own.
///
/// Cancelling the task cancels the thread's `Cancellation.current`. The task still waits for the call to end, so its
/// clean-ups are done, and its descriptors are let go, by the time that the task goes on.
///
/// There is no pool, because calls may wait for each other: at the ends of a pipe, or in a closure of the caller's.
package final class Offload: Sendable {
    /// What the thread has the task do. It returns what lets the thread go on.
    private typealias Request = @Sendable () async -> @Sendable () -> Void

    /// The task, while the thread has the turn.
    private let task: Guarded<CheckedContinuation<Request?, Never>?> = Guarded(nil)

    /// Throws what `work` does, `CancellationError` if it never began, or `SystemError` if there is no thread for it.
    package static func run<Value: Sendable>(_ work: @escaping @Sendable (Offload) throws -> Value) async throws
        -> Value
    {
        try Task.checkCancellation()
        let offload = Offload()
        let cancellation = Cancellation()
        let outcome: Guarded<Result<Value, any Error>> = Guarded(.failure(CancellationError()))
        @Sendable func finish(with result: Result<Value, any Error>) {
            outcome.withLock { $0 = result }
            offload.wakeTask(for: nil)
        }
        await withTaskCancellationHandler {
            var request = await offload.giveTurn {
                do {
                    try Threads.spawn {
                        let result = Result { try Cancellation.using(cancellation) { try work(offload) } }
                        Threads.wipeStack()
                        finish(with: result)
                    }
                } catch {
                    finish(with: .failure(error))
                }
            }
            while let next = request { request = await offload.giveTurn(await next()) }
        } onCancel: {
            cancellation.cancel()
        }
        return try outcome.withLock { $0 }.get()
    }

    /// A closure of the caller's, for the thread to call. It runs in the caller's task.
    package func blocking<Value: Sendable>(_ closure: @escaping @Sendable () async throws -> Value)
        -> () throws -> Value
    {
        { try self.perform(closure) }
    }

    package func blocking<Argument: Sendable, Value: Sendable>(
        _ closure: @escaping @Sendable (Argument) async throws -> Value
    ) -> (Argument) throws -> Value {
        { argument in try self.perform { try await closure(argument) } }
    }

    private func perform<Value: Sendable>(_ closure: @escaping @Sendable () async throws -> Value) throws -> Value {
        let answer: Monitor<Result<Value, any Error>?> = Monitor(nil)
        wakeTask {
            let result: Result<Value, any Error>
            do {
                // Nobody is asked for a secret on behalf of a call that has been given up.
                try Task.checkCancellation()
                result = .success(try await closure())
            } catch {
                result = .failure(error)
            }
            return { answer.change { $0 = result } }
        }
        return try answer.wait { $0.take() }.get()
    }

    /// Lets the thread run until it has a request, or has ended.
    private func giveTurn(_ release: @Sendable () -> Void) async -> Request? {
        await withCheckedContinuation { continuation in
            task.withLock { $0 = continuation }
            release()
        }
    }

    private func wakeTask(for request: Request?) { task.withLock { $0.take() }?.resume(returning: request) }
}
