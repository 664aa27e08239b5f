import Glibc

extension Descriptor {
    /// Takes an exclusive lock, which lasts until the file is closed. False if another holds it for all of `timeout`,
    /// or until the call is cancelled.
    package func lock(waiting timeout: Duration) throws(SystemError) -> Bool {
        let deadline = Clocks.monotonic + timeout
        while flock(number, LOCK_EX | LOCK_NB) != 0 {
            guard errno == EWOULDBLOCK || errno == EINTR else { throw SystemError("lock \(name)") }
            guard Clocks.monotonic < deadline, !Cancellation.isRequested else { return false }
            Clocks.sleep(for: .milliseconds(20))
        }
        return true
    }
}
