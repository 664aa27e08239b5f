import Glibc
import KeystorePOSIX

/// A block of zeroed memory that is kept out of swap and core files, and wiped when it is released.
///
/// Small blocks are cut from shared pages, which are kept for reuse, so that a secret costs no system call. Locking
/// is bounded by `RLIMIT_MEMLOCK`; past it a block is still wiped, and `hasFailedToLock` turns true.
@usableFromInline
package final class LockedBlock: @unchecked Sendable {
    private static let smallestShift: Int = 5
    private static let largestShift: Int = 13
    private static let slabSize: Int = 32 * 1024

    /// The released blocks of each size. Guarded by `ForkSafeLock`, as is `lockFailed`.
    nonisolated(unsafe) private static var released: [[UnsafeMutableRawPointer]] = Array(
        repeating: [], count: largestShift + 1)
    nonisolated(unsafe) private static var lockFailed: Bool = false

    package static var hasFailedToLock: Bool { ForkSafeLock.withLock { lockFailed } }

    @usableFromInline package let bytes: UnsafeMutableRawBufferPointer
    private let start: UnsafeMutableRawPointer

    @usableFromInline
    package init(count: Int) {
        let shift = Self.shift(for: count)
        start = shift <= Self.largestShift ? Self.take(shift: shift) : Self.map(count)
        bytes = UnsafeMutableRawBufferPointer(start: start, count: count)
    }

    deinit {
        explicit_bzero(start, bytes.count)
        let shift = Self.shift(for: bytes.count)
        if shift <= Self.largestShift {
            ForkSafeLock.withLock { Self.released[shift].append(start) }
        } else {
            munmap(start, bytes.count)
        }
    }

    private static func shift(for count: Int) -> Int {
        max(smallestShift, Int.bitWidth - max(count - 1, 0).leadingZeroBitCount)
    }

    private static func take(shift: Int) -> UnsafeMutableRawPointer {
        if let block = ForkSafeLock.withLock({ released[shift].popLast() }) { return block }
        let slab = map(slabSize)
        let others = stride(from: 1 << shift, to: slabSize, by: 1 << shift).map { slab + $0 }
        ForkSafeLock.withLock { released[shift] += others }
        return slab
    }

    private static func map(_ count: Int) -> UnsafeMutableRawPointer {
        guard let pages = mmap(nil, count, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
            pages != MAP_FAILED
        else {
            // Out of memory, which ends a Swift program wherever it happens. Services make a `MemoryClaim` first.
            abort()
        }
        madvise(pages, count, MADV_DONTDUMP)
        if mlock(pages, count) != 0 {
            ForkSafeLock.withLock { lockFailed = true }
            // A later crash of this thread must not pass for a failed allocation.
            errno = 0
        }
        return pages
    }
}
