internal import CKeystoreShim
import Glibc

/// The signals that steer a service, delivered through a descriptor.
package struct Signals: Sendable {
    package enum Request: Sendable { case stop, reload }

    package let descriptor: Descriptor

    /// Call this before any thread starts, so that all of them block these signals.
    package init() throws(SystemError) {
        let numbers = [SIGTERM, SIGINT, SIGHUP]
        let number = try systemCall("listen for signals") { shim_signal_descriptor(numbers, numbers.count) }
        descriptor = Descriptor(owning: number, name: "signalfd")
    }

    /// Waits for the next one.
    package func next() throws(SystemError) -> Request {
        try systemCall("read a signal") { shim_read_signal(descriptor.number) } == SIGHUP ? .reload : .stop
    }
}
