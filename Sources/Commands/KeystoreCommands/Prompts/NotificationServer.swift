import DBus
import KeystorePOSIX

/// The process that was `org.freedesktop.Notifications` when this was made. Its ids mean nothing to a successor.
struct NotificationServer {
    struct Action: Equatable {
        let key: String
        let label: String
    }

    struct Content: Equatable {
        var title: String
        var lines: [Phrase]
        /// One with actions stays until it is answered.
        var actions: [Action] = []
    }

    enum Event {
        case action(id: UInt32, key: String)
        case closed(id: UInt32, byUser: Bool)
        case serverLeft
    }

    private static let service: String = "org.freedesktop.Notifications"
    private static let timeout: Duration = .seconds(5)

    private let bus: Bus
    private let object: BusObject
    private let capabilities: [String]

    init(on address: String) throws(BusError) {
        bus = try Bus(at: address, timeout: Self.timeout)
        try bus.follow(Self.service)
        object = BusObject(
            owner: try bus.owner(starting: Self.service, cancel: nil), path: "/org/freedesktop/Notifications",
            interface: Self.service)
        capabilities = try bus.call("GetCapabilities", on: object)[0]?.list?.compactMap(\.string) ?? []
    }

    /// Without a body the user would approve what they have not seen.
    var canAsk: Bool { capabilities.contains("actions") && capabilities.contains("body") }

    /// Returns the notification's id.
    func show(_ content: Content, replacing id: UInt32?) throws(BusError) -> UInt32 {
        let hasMarkup = capabilities.contains("body-markup")
        let body = content.lines.map { hasMarkup ? $0.markup : $0.withoutTags }.joined(separator: "\n")
        // A question is critical, which gets it past "do not disturb", and never expires.
        let asks = !content.actions.isEmpty
        let arguments: [BusValue] = [
            .string("Keystore"), .uint32(id ?? 0), .string("dialog-password"), .string(content.title), .string(body),
            .stringArray(content.actions.flatMap { [$0.key, $0.label] }), .dictionary(["urgency": .byte(asks ? 2 : 1)]),
            .int32(asks ? 0 : -1),
        ]
        guard let shown = try bus.call("Notify", on: object, arguments)[0]?.uint32, shown != 0 else {
            throw .malformed(method: "Notify")
        }
        return shown
    }

    func close(_ id: UInt32) throws(BusError) {
        do {
            try bus.call("CloseNotification", on: object, [.uint32(id)])
        } catch {
            // It is an error to close one that has just gone.
            guard case .failed = error else { throw error }
        }
    }

    /// The oldest that has arrived, if any has. No other process can cause one.
    func nextEvent() throws(BusError) -> Event? {
        while let signal = try bus.nextSignal() {
            let arguments = signal.arguments
            if signal.changesOwner(of: Self.service), arguments[1]?.string == object.owner { return .serverLeft }
            guard signal.source == object, let id = arguments[0]?.uint32 else { continue }
            if signal.name == "ActionInvoked", let key = arguments[1]?.string { return .action(id: id, key: key) }
            if signal.name == "NotificationClosed" { return .closed(id: id, byUser: arguments[1]?.uint32 == 2) }
        }
        return nil
    }

    /// Sleeps until there may be an event, `deadline` passes, or `other` can be read.
    func wait(until deadline: Duration?, or other: Descriptor) throws(BusError) {
        try bus.wait(until: deadline, or: [other])
    }
}
