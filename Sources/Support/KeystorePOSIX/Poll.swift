internal import CKeystoreShim
import Glibc

/// Waiting for descriptors.
package enum Poll {
    package enum Interest: Sendable {
        case input, output
        /// Only the end of the connection, or an error.
        case hangUp
        /// The same, or that the peer has finished sending.
        case endOfInput

        fileprivate var events: Int32 {
            switch self {
            case .input: POLLIN
            case .output: POLLOUT
            case .hangUp: 0
            // POLLRDHUP, a GNU extension that Swift does not import.
            case .endOfInput: 0x2000
            }
        }
    }

    /// Waits until one of `entries` is ready or `deadline` (on `Clocks.monotonic`) passes, and says which are ready.
    /// A descriptor whose peer has gone counts as ready, so that the next call on it reports the cause.
    package static func wait(
        for entries: [(Descriptor, Interest)], until deadline: Duration?
    ) throws(SystemError) -> [Bool] {
        var polled = entries.map { descriptor, interest in
            pollfd(fd: descriptor.number, events: Int16(interest.events), revents: 0)
        }
        try withExtendedLifetime(entries) { () throws(SystemError) in
            _ = try systemCall("wait for input") { poll(&polled, nfds_t(polled.count), milliseconds(until: deadline)) }
        }
        return polled.map { $0.revents != 0 }
    }

    private static func milliseconds(until deadline: Duration?) -> Int32 {
        guard let deadline else { return -1 }
        return Int32(clamping: (max(deadline - Clocks.monotonic, .zero) * 1000).wholeSeconds)
    }
}

extension Descriptor {
    /// A failure to tell counts as yes, which ends whatever waits on it.
    package var canBeRead: Bool { (try? Poll.wait(for: [(self, .input)], until: .zero)[0]) ?? true }
}

/// A flag that one thread raises to end another's `Poll.wait`.
package struct Wakeup: Sendable {
    package let descriptor: Descriptor

    package init() throws(SystemError) {
        descriptor = Descriptor(owning: try systemCall("make an eventfd") { shim_event_descriptor() }, name: "eventfd")
    }

    package func raise() {
        var one: UInt64 = 1
        // It fails only when the counter is full, and then the flag is already up.
        _ = write(descriptor.number, &one, 8)
    }

    package func lower() {
        var count: UInt64 = 0
        _ = read(descriptor.number, &count, 8)
    }
}
