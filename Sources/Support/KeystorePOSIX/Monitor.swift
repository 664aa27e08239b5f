import Glibc

/// State behind a mutex, with a condition variable on which threads wait for it to change.
@usableFromInline
package final class Monitor<State>: @unchecked Sendable {
    @usableFromInline let mutex: UnsafeMutablePointer<pthread_mutex_t> = .allocate(capacity: 1)
    private let changed: UnsafeMutablePointer<pthread_cond_t> = .allocate(capacity: 1)
    @usableFromInline var state: State

    package init(_ state: State) {
        self.state = state
        var attributes = pthread_condattr_t()
        pthread_condattr_init(&attributes)
        pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC)
        pthread_cond_init(changed, &attributes)
        pthread_condattr_destroy(&attributes)
        pthread_mutex_init(mutex, nil)
    }

    deinit {
        pthread_cond_destroy(changed)
        pthread_mutex_destroy(mutex)
        changed.deallocate()
        mutex.deallocate()
    }

    @inlinable
    package func read<Result, Failure>(_ body: (State) throws(Failure) -> Result) throws(Failure) -> Result {
        pthread_mutex_lock(mutex)
        defer { pthread_mutex_unlock(mutex) }
        return try body(state)
    }

    /// Changes the state, and wakes those who wait.
    package func change<Result, Failure>(_ body: (inout State) throws(Failure) -> Result) throws(Failure) -> Result {
        pthread_mutex_lock(mutex)
        defer {
            pthread_cond_broadcast(changed)
            pthread_mutex_unlock(mutex)
        }
        return try body(&state)
    }

    /// A change that lets one of those who wait go on, whichever it is. The others sleep on.
    package func changeForOne(_ body: (inout State) -> Void) {
        pthread_mutex_lock(mutex)
        body(&state)
        pthread_cond_signal(changed)
        pthread_mutex_unlock(mutex)
    }

    /// Tries `attempt` now and after each change, until it gives a result. Nil means that `deadline`, on
    /// `Clocks.monotonic`, passed first.
    package func wait<Result>(until deadline: Duration, for attempt: (inout State) -> Result?) -> Result? {
        var end = deadline.asTimespec
        pthread_mutex_lock(mutex)
        defer { pthread_mutex_unlock(mutex) }
        repeat {
            if let result = attempt(&state) { return result }
        } while pthread_cond_timedwait(changed, mutex, &end) == 0
        return attempt(&state)
    }

    /// Tries `attempt` now and after each change, until it gives a result.
    package func wait<Result>(for attempt: (inout State) -> Result?) -> Result {
        pthread_mutex_lock(mutex)
        defer { pthread_mutex_unlock(mutex) }
        while true {
            if let result = attempt(&state) { return result }
            pthread_cond_wait(changed, mutex)
        }
    }
}
