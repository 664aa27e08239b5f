import Glibc
import KeystorePOSIX

/// The lock under which all of the module's code runs, except while it waits for the daemon's reply.
///
/// `fork` takes it too. So a child inherits whole data, and no lazy global or type of the Swift runtime that another
/// thread was half-way through making. `ForkSafeLock` is only ever taken inside it.
enum ModuleLock {
    nonisolated(unsafe) private static let mutex: UnsafeMutablePointer<pthread_mutex_t> = {
        let mutex: UnsafeMutablePointer<pthread_mutex_t> = .allocate(capacity: 1)
        reset(mutex)
        // `fork` takes the lock that was registered last first.
        ForkSafeLock.withLock {}
        pthread_atfork({ ModuleLock.lock() }, { ModuleLock.unlock() }, { ModuleLock.reset(ModuleLock.mutex) })
        return mutex
    }()

    /// False if this thread holds it already, as when libcrypto's configuration leads back into the module.
    @discardableResult
    static func lock() -> Bool { pthread_mutex_lock(mutex) == 0 }

    static func unlock() { pthread_mutex_unlock(mutex) }

    /// Lets other threads run until `socket` has input or has ended. False if `timeout` ran out first. Any state may
    /// have changed on return.
    static func yield(untilReadable socket: Descriptor, within timeout: Duration?) -> Bool {
        var wanted = pollfd(fd: socket.number, events: Int16(POLLIN), revents: 0)
        let end = timeout.map { Clocks.monotonic + $0 }
        while true {
            let timeout = end.map { Int32(max(($0 - Clocks.monotonic) / .milliseconds(1), 0)) } ?? -1
            unlock()
            let ready = poll(&wanted, 1, timeout)
            let wasInterrupted = ready < 0 && errno == EINTR
            lock()
            if !wasInterrupted { return ready != 0 }
        }
    }

    private static func reset(_ mutex: UnsafeMutablePointer<pthread_mutex_t>) {
        var attributes = pthread_mutexattr_t()
        pthread_mutexattr_init(&attributes)
        pthread_mutexattr_settype(&attributes, Int32(PTHREAD_MUTEX_ERRORCHECK))
        pthread_mutex_init(mutex, &attributes)
        pthread_mutexattr_destroy(&attributes)
    }
}
