import Glibc

/// A failed system call: what was tried, and the kernel's reason.
@usableFromInline
package struct SystemError: Error, Equatable, CustomStringConvertible {
    /// What could not be done, worded to follow "cannot", such as "open /etc/passwd".
    package let action: String
    package let code: Int32

    @usableFromInline
    package init(_ action: String, code: Int32 = errno) {
        self.action = action
        self.code = code
    }

    /// The C library's words for `code`.
    package var reason: String { strerror(code).map { String(cString: $0) } ?? "error \(code)" }

    /// The disk is full, read-only or failing.
    package var isDiskFailure: Bool { [ENOSPC, EDQUOT, EROFS, EIO].contains(code) }

    package var isCancellation: Bool { code == ECANCELED }

    @usableFromInline
    package var description: String { "cannot \(action): \(reason)" }
}

/// Makes a system call that reports failure as -1, and repeats it when a signal interrupts it.
@discardableResult
@inlinable
package func systemCall<Result: SignedInteger>(
    _ action: @autoclosure () -> String, _ call: () -> Result
) throws(SystemError) -> Result {
    while true {
        let result = call()
        if result != -1 { return result }
        let code = errno
        if code != EINTR { throw SystemError(action(), code: code) }
    }
}
