import Glibc

/// The one lock of the libraries that run inside other people's programs.
///
/// It is held across `fork`, so a child never inherits it from a thread that the child does not have. What runs under
/// it must be short, must not block, and must not take it again (releasing a `SecretBytes` takes it).
@usableFromInline
package enum ForkSafeLock {
    nonisolated(unsafe) private static let mutex: UnsafeMutablePointer<pthread_mutex_t> = {
        let mutex: UnsafeMutablePointer<pthread_mutex_t> = .allocate(capacity: 1)
        pthread_mutex_init(mutex, nil)
        pthread_atfork({ ForkSafeLock.lock() }, { ForkSafeLock.unlock() }, { ForkSafeLock.unlock() })
        return mutex
    }()

    @inlinable
    package static func withLock<Result>(_ body: () -> Result) -> Result {
        lock()
        defer { unlock() }
        return body()
    }

    @usableFromInline static func lock() { pthread_mutex_lock(mutex) }

    @usableFromInline static func unlock() { pthread_mutex_unlock(mutex) }
}
