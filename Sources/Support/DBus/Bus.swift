import Glibc
import KeystorePOSIX

/// One interface of one object of one process.
package struct BusObject: Equatable {
    /// The process's unique name. The bus never gives it to another, so a conversation cannot change hands midway.
    package let owner: String
    package let path: String
    package let interface: String

    package init(owner: String, path: String, interface: String) {
        self.owner = owner
        self.path = path
        self.interface = interface
    }

    package func sibling(at path: String, interface: String) -> BusObject {
        BusObject(owner: owner, path: path, interface: interface)
    }
}

package struct BusSignal {
    package let source: BusObject
    package let name: String
    package let arguments: BusValue

    /// Whether the bus says here that `service` has started, stopped or been replaced.
    package func changesOwner(of service: String) -> Bool {
        source.owner == Bus.driver.owner && name == "NameOwnerChanged" && arguments[0]?.string == service
    }
}

/// Calls and signals on a bus, for one thread.
///
/// Any process can address a signal to this connection, whatever the match rules say. So a signal or a reply is dropped
/// unread unless it comes from the process that was called, from the present owner of a followed name, or from the bus itself.
package final class Bus {
    package static let driver: BusObject = BusObject(
        owner: "org.freedesktop.DBus", path: "/org/freedesktop/DBus", interface: "org.freedesktop.DBus")
    package static let propertiesInterface: String = "org.freedesktop.DBus.Properties"

    package static var systemAddress: String {
        Environment.value(of: "DBUS_SYSTEM_BUS_ADDRESS") ?? "unix:path=/run/dbus/system_bus_socket"
    }

    static let maxWaitingEvents: Int = 16_384

    let socket: BusSocket
    /// For a call that names none of its own.
    private let timeout: Duration
    /// The unique name of each followed service, which is empty while it is not running.
    private var owners: [String: String] = [:]
    /// What has arrived and waits its turn, oldest first.
    private(set) var events: ArraySlice<BusEvent> = []
    var isServing: Bool = false

    package init(at address: String = systemAddress, awaitingBus: Bool = false, timeout: Duration = .seconds(10))
        throws(BusError)
    {
        socket = try BusSocket(at: address, awaitingBus: awaitingBus)
        self.timeout = timeout
    }

    /// Returns the reply's arguments. It gives up as soon as `cancel` can be read.
    @discardableResult
    package func call(
        _ method: String, on object: BusObject, _ arguments: [BusValue] = [], within timeout: Duration? = nil,
        cancel: Descriptor? = nil
    ) throws(BusError) -> BusValue {
        let deadline = Clocks.monotonic + (timeout ?? self.timeout)
        let serial = try socket.send(method, to: object, arguments)
        while cancel?.canBeRead != true {
            guard Clocks.monotonic < deadline else { throw .timedOut(method: method) }
            guard let message = try socket.receive() else {
                try socket.wait(until: deadline, or: cancel.map { [$0] } ?? [])
                continue
            }
            switch message.kind {
            case .reply where message.answers(serial) && message.sender == object.owner:
                guard let results = try? message.arguments() else { throw .malformed(method: method) }
                return results
            case .error where message.answers(serial) && [object.owner, Self.driver.owner].contains(message.sender):
                throw message.error ?? .malformed(method: method)
            default:
                try keep(message)
            }
        }
        throw .cancelled
    }

    package func properties(of object: BusObject, cancel: Descriptor? = nil) throws(BusError) -> BusValue {
        let properties = object.sibling(at: object.path, interface: Self.propertiesInterface)
        guard let all = try call("GetAll", on: properties, [.string(object.interface)], cancel: cancel)[0]
        else {
            throw .malformed(method: "GetAll")
        }
        return all
    }

    /// The unique name of the process that is `service` now.
    package func owner(of service: String, cancel: Descriptor? = nil) throws(BusError) -> String {
        let reply: BusValue
        do {
            reply = try call("GetNameOwner", on: Self.driver, [.string(service)], cancel: cancel)
        } catch {
            throw error.isNamed("org.freedesktop.DBus.Error.NameHasNoOwner") ? .absent(service: service) : error
        }
        guard let owner = reply[0]?.string else { throw .malformed(method: "GetNameOwner") }
        if owners[service] != nil { owners[service] = owner }
        return owner
    }

    /// The same, for a service that the bus starts on demand.
    package func owner(starting service: String, cancel: Descriptor?) throws(BusError) -> String {
        do {
            return try owner(of: service, cancel: cancel)
        } catch {
            guard case .absent = error else { throw error }
        }
        try call("StartServiceByName", on: Self.driver, [.string(service), .uint32(0)], cancel: cancel)
        return try owner(of: service, cancel: cancel)
    }

    /// The pid behind a unique name, if the bus knows it.
    package func process(behind connection: String) -> Int32? {
        (try? call("GetConnectionUnixProcessID", on: Self.driver, [.string(connection)]))?[0]?.uint32.flatMap(
            Int32.init(exactly:))
    }

    /// Asks for the signals of `service`, and for news of its coming and going. Look up its owner afterwards.
    package func follow(_ service: String, cancel: Descriptor? = nil) throws(BusError) {
        owners[service] = ""
        let changes = "sender='\(Self.driver.owner)',member='NameOwnerChanged',arg0='\(service)'"
        for rule in [changes, "sender='\(service)'"] {
            try call("AddMatch", on: Self.driver, [.string("type='signal',\(rule)")], cancel: cancel)
        }
    }

    /// The oldest signal that has arrived, if any has.
    package func nextSignal() throws(BusError) -> BusSignal? {
        if case .signal(let signal) = try nextEvent() { signal } else { nil }
    }

    /// The same for a service, which gets calls too.
    package func nextEvent() throws(BusError) -> BusEvent? {
        while events.isEmpty, try receiveOne() {}
        // An empty slice still holds all that it once had.
        defer { if events.isEmpty { events = [] } }
        return events.popFirst()
    }

    /// False if nothing has arrived.
    func receiveOne() throws(BusError) -> Bool { try socket.receive().map(keep) != nil }

    /// Sleeps until there may be an event, `deadline` passes, or one of `others` can be read.
    package func wait(until deadline: Duration?, or others: [Descriptor]) throws(BusError) {
        if events.isEmpty { try socket.wait(until: deadline, or: others) }
    }

    private func keep(_ message: BusMessage) throws(BusError) {
        if message.kind == .call, isServing {
            guard events.count >= Self.maxWaitingEvents else { return events.append(.call(BusCall(message: message))) }
            return try socket.refuse(message, as: BusError.noReply, saying: "Too many calls are waiting. Try again.")
        }
        let sender = message.sender
        guard message.kind == .signal, !sender.isEmpty, sender == Self.driver.owner || owners.values.contains(sender)
        else { return }
        // A service hears only the bus itself, and must not end because it is busy.
        guard events.count < Self.maxWaitingEvents || isServing else {
            throw .broken(SystemError("keep up with the bus", code: ENOBUFS))
        }
        let signal = BusSignal(
            source: BusObject(owner: sender, path: message.path, interface: message.interface), name: message.member,
            arguments: try message.arguments())
        for service in owners.keys.filter(signal.changesOwner) {
            owners[service] = signal.arguments[2]?.string ?? ""
        }
        events.append(.signal(signal))
    }
}
