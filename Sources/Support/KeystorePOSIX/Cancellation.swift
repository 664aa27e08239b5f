import Glibc

/// Lets one thread end another's waits.
///
/// A thread that runs a blocking call for a task has one as its `current`, and the libraries' waits consult that. On
/// any other thread there is none, and nothing is ever cancelled.
package final class Cancellation: @unchecked Sendable {
    /// How often a wait that nothing can wake looks at `isRequested`.
    package static let interval: Duration = .milliseconds(20)

    /// Not a task-local value, which a task that the app starts from a callback would inherit.
    private static let key: pthread_key_t? = {
        var key = pthread_key_t()
        return pthread_key_create(&key, nil) == 0 ? key : nil
    }()

    /// Guarded by `ForkSafeLock`, as is `awaited`.
    private var isCancelled: Bool = false
    private var awaited: Descriptor?

    package init() {}

    package var isLive: Bool { ForkSafeLock.withLock { !isCancelled } }

    package func cancel() {
        ForkSafeLock.withLock {
            isCancelled = true
            if let awaited { UnixSocket.shutDown(awaited) }
        }
    }

    /// Names the socket that `cancel` shuts down. Returns false once cancelled.
    package func watch(_ socket: Descriptor?) -> Bool {
        ForkSafeLock.withLock {
            awaited = isCancelled ? nil : socket
            return !isCancelled
        }
    }
}

extension Cancellation {
    package static var current: Cancellation? {
        key.flatMap(pthread_getspecific).map { Unmanaged<Cancellation>.fromOpaque($0).takeUnretainedValue() }
    }

    package static var isRequested: Bool { current?.isLive == false }

    package static func check() throws { if isRequested { throw CancellationError() } }

    package static func sleep(for duration: Duration) throws {
        let end = Clocks.monotonic + duration
        while Clocks.monotonic < end {
            try check()
            Clocks.sleep(for: interval)
        }
    }

    /// Runs what must not be left half done: a clean-up, or the keeping of something that comes only once.
    package static func ignoring<Value>(_ work: () throws -> Value) rethrows -> Value { try using(nil, work) }

    package static func using<Value>(_ cancellation: Cancellation?, _ work: () throws -> Value) rethrows -> Value {
        guard let key else { return try work() }
        let outer = pthread_getspecific(key)
        pthread_setspecific(key, cancellation.map { Unmanaged.passUnretained($0).toOpaque() })
        defer { withExtendedLifetime(cancellation) { _ = pthread_setspecific(key, outer) } }
        return try work()
    }
}
