import Glibc

/// The kernel's clocks.
package enum Clocks {
    /// Seconds since 1970. An administrator can set it to anything.
    package static var wall: Int { read(CLOCK_REALTIME).tv_sec }

    /// The same clock, in microseconds.
    package static var wallMicroseconds: Int {
        let time = read(CLOCK_REALTIME)
        return time.tv_sec * 1_000_000 + time.tv_nsec / 1000
    }

    /// Time since boot, sleep included.
    package static var sinceBoot: Duration { duration(read(CLOCK_BOOTTIME)) }

    /// Time since boot, sleep left out. Deadlines for I/O and for `Monitor` are on this clock.
    package static var monotonic: Duration { duration(read(CLOCK_MONOTONIC)) }

    private static func read(_ clock: clockid_t) -> timespec {
        var time = timespec()
        clock_gettime(clock, &time)
        return time
    }

    private static func duration(_ time: timespec) -> Duration {
        .seconds(time.tv_sec) + .nanoseconds(time.tv_nsec)
    }

    package static func sleep(for duration: Duration) {
        var rest = duration.asTimespec
        while case var asked = rest, nanosleep(&asked, &rest) == -1, errno == EINTR {}
    }
}

extension Duration {
    /// Whole seconds, rounded up.
    package var wholeSeconds: Int { Int(components.seconds) + (components.attoseconds > 0 ? 1 : 0) }

    var asTimespec: timespec {
        timespec(tv_sec: Int(components.seconds), tv_nsec: Int(components.attoseconds / 1_000_000_000))
    }
}
