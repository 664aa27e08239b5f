import Glibc
import KeystorePOSIX
import Synchronization

/// What a connection's thread does between a reply and going to sleep, by how many others are calling.
///
/// Alone, it stays awake for a moment, since waking an idle core takes about as long as a signature. In a crowd it
/// gives way, since the kernel would let one client and its thread trade calls for a whole time slice.
struct Pacing {
    private static let awake: Duration = .microseconds(40)
    /// After staying awake in vain, it sleeps before so many calls.
    private static let rest: Int = 16
    /// The calls of others between two of its own that make a crowd. With fewer, giving way would favour only strangers.
    private static let crowd: UInt = 16
    private static let hasCoreToSpare: Bool = Threads.cores > 1
    private static let allCalls: Atomic<UInt> = Atomic(0)

    private var lastCall: UInt?
    private var restLeft: Int = Self.rest
    private var isInCrowd: Bool = false

    /// With `isPipelined`, more calls wait already, and helpers have use for the cores.
    mutating func noteCall(isPipelined: Bool) {
        let (before, number) = Self.allCalls.wrappingAdd(1, ordering: .relaxed)
        let others = before &- (lastCall ?? before)
        lastCall = number
        isInCrowd = others >= Self.crowd
        restLeft = others == 0 && !isPipelined ? max(restLeft - 1, 0) : Self.rest
    }

    /// Returns when `socket` has input, or when it is time to sleep.
    mutating func pause(for socket: Descriptor) {
        if isInCrowd { sched_yield() }
        guard Self.hasCoreToSpare, restLeft == 0 else { return }
        let end = Clocks.monotonic + Self.awake
        while !socket.canBeRead {
            guard Clocks.monotonic < end else {
                restLeft = Self.rest
                return
            }
        }
    }
}
