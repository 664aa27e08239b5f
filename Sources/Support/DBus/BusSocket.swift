internal import CSystemd
import Glibc
import KeystorePOSIX

/// A connection to a bus that moves messages and judges none. sd-bus has no locks, so it is not `Sendable`.
final class BusSocket {
    private let handle: OpaquePointer

    /// With `awaitingBus`, a bus that is not there is waited for through inotify, for as long as it takes.
    init(at address: String, awaitingBus: Bool) throws(BusError) {
        let action = "connect to the bus at \(address)"
        var made: OpaquePointer?
        try busCall(action, sd_bus_new(&made))
        guard let made else { throw .broken(SystemError(action, code: ENOMEM)) }
        handle = made
        try busCall(action, sd_bus_set_address(handle, address))
        try busCall(action, sd_bus_set_bus_client(handle, 1))
        try busCall(action, sd_bus_set_watch_bind(handle, awaitingBus ? 1 : 0))
        try busCall(action, sd_bus_start(handle))
        while awaitingBus, try busCall(action, sd_bus_is_ready(handle)) == 0 {
            if try busCall(action, sd_bus_process(handle, nil)) == 0 { try wait(until: nil, or: []) }
        }
    }

    /// Closing does not flush, so it cannot block.
    deinit { sd_bus_close_unref(handle) }

    /// Queues a method call, and returns the serial number that its reply will name.
    func send(_ method: String, to object: BusObject, _ arguments: [BusValue]) throws(BusError) -> UInt64 {
        try send("call \(method)", arguments) {
            sd_bus_message_new_method_call(handle, &$0, object.owner, object.path, object.interface, method)
        }
    }

    func send(signal name: String, of interface: String, at path: String, _ arguments: [BusValue]) throws(BusError) {
        try send("signal \(name)", arguments) { sd_bus_message_new_signal(handle, &$0, path, interface, name) }
    }

    func reply(to call: BusMessage, _ results: [BusValue]) throws(BusError) {
        try send("answer \(call.member)", results) { sd_bus_message_new_method_return(call.handle, &$0) }
    }

    func refuse(_ call: BusMessage, as name: String, saying text: String) throws(BusError) {
        var error = sd_bus_error()
        defer { sd_bus_error_free(&error) }
        sd_bus_error_set(&error, name, text.fitForBus)
        try send("answer \(call.member)", []) { sd_bus_message_new_method_error(call.handle, &$0, &error) }
    }

    @discardableResult
    private func send(_ action: String, _ arguments: [BusValue], make: (inout OpaquePointer?) -> Int32)
        throws(BusError) -> UInt64
    {
        var made: OpaquePointer?
        try busCall(action, make(&made))
        guard let made else { throw .broken(SystemError(action, code: ENOMEM)) }
        let message = BusMessage(owning: made)
        defer { withExtendedLifetime(message) {} }
        for argument in arguments { try message.append(argument) }
        var serial: UInt64 = 0
        try busCall(action, sd_bus_send(handle, made, &serial))
        return serial
    }

    /// The next message, from anyone at all, or nil if none has arrived.
    func receive() throws(BusError) -> BusMessage? {
        var message: OpaquePointer?
        while try busCall("read from the bus", sd_bus_process(handle, &message)) > 0 {
            if let message { return BusMessage(owning: message) }
        }
        return nil
    }

    /// Sleeps until `receive` has work, `deadline` passes, or one of `others` can be read.
    func wait(until deadline: Duration?, or others: [Descriptor]) throws(BusError) {
        let action = "wait for the bus"
        let socket = Descriptor(borrowing: try busCall(action, sd_bus_get_fd(handle)), name: "the bus")
        let events = try busCall(action, sd_bus_get_events(handle))
        var microseconds: UInt64 = .max
        try busCall(action, sd_bus_get_timeout(handle, &microseconds))
        let own: Duration? = microseconds == .max ? nil : .microseconds(microseconds)
        var entries: [(Descriptor, Poll.Interest)] = others.map { ($0, .input) }
        if events & POLLIN != 0 { entries.append((socket, .input)) }
        if events & POLLOUT != 0 { entries.append((socket, .output)) }
        do {
            _ = try Poll.wait(for: entries, until: [deadline, own].compactMap { $0 }.min())
        } catch {
            throw .broken(error)
        }
    }
}
