import Glibc

/// Memory that a piece of work is about to allocate, asked for beforehand.
///
/// A failed allocation ends a Swift program. So a service claims what a request may need, and refuses the request unless
/// the kernel would grant all the claims of the process at once. What a claim has allocated so far counts twice.
package final class MemoryClaim: Sendable {
    /// For what nobody claims: caches, and the small requests that are under way.
    private static let margin: Int = 16 << 20
    private static let total: Guarded<Int> = Guarded(0)

    private let held: Guarded<Int> = Guarded(0)

    package init() {}

    package convenience init(_ bytes: Int, isUrgent: Bool = false) throws(SystemError) {
        self.init()
        try add(bytes, isUrgent: isUrgent)
    }

    deinit { release() }

    /// An urgent claim may have half the margin, so it succeeds when others have taken all that they can.
    package func add(_ bytes: Int, isUrgent: Bool = false) throws(SystemError) {
        try Self.total.withLock { total throws(SystemError) in
            let size = total + bytes + Self.margin / (isUrgent ? 2 : 1)
            // Pages that are never touched cost nothing, but count against each limit that makes allocations fail.
            let pages = mmap(nil, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
            guard pages != MAP_FAILED else {
                // A later crash of this thread must not pass for a failed allocation.
                errno = 0
                throw SystemError("get more memory", code: ENOMEM)
            }
            munmap(pages, size)
            total += bytes
        }
        held.withLock { $0 += bytes }
    }

    package func release() {
        let bytes = held.withLock { held in
            defer { held = 0 }
            return held
        }
        if bytes > 0 { Self.total.withLock { $0 -= bytes } }
    }
}
