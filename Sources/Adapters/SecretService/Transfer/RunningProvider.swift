import DBus
import KeystorePOSIX

/// The process that has `org.freedesktop.secrets` now.
package struct RunningProvider {
    /// One that has the name, or waits for it.
    package struct Process: CustomStringConvertible {
        private let pid: Int32?
        /// It chose this itself.
        private let name: String?

        fileprivate init(_ connection: String, on bus: Bus) {
            pid = bus.process(behind: connection)
            let arguments = pid.flatMap { try? Files.read("/proc/\($0)/cmdline", limit: 1 << 20) }
            name = arguments?.split(separator: 0).first.map { Files.name(of: String(decoding: $0, as: UTF8.self)) }
        }

        package var description: String { "\(name ?? "an unknown program")\(pid.map { " (pid \($0))" } ?? "")" }
    }

    /// gnome-keyring takes a second for a change to 10,000 items.
    private static let timeout: Duration = .seconds(60)

    let bus: Bus
    let owner: String
    package let process: Process
    package let isKeystore: Bool

    /// Nil if there is none. With `starting`, the bus starts the one that is installed.
    package init?(onBusAt address: String, starting: Bool) throws(BusError) {
        bus = try starting ? Bus(at: address, timeout: Self.timeout) : Bus(at: address)
        try bus.follow(Names.bus)
        do {
            owner = try starting ? bus.owner(starting: Names.bus, cancel: nil) : bus.owner(of: Names.bus)
        } catch {
            if case .absent = error { return nil }
            if error.isNamed("org.freedesktop.DBus.Error.ServiceUnknown") { return nil }
            throw error
        }
        process = Process(owner, on: bus)
        isKeystore = (try? bus.owner(of: Names.own)) == owner
    }

    /// Those that get the name, in this order, when its owner ends.
    package func queue() throws(BusError) -> [Process] {
        let connections = try bus.call("ListQueuedOwners", on: Bus.driver, [.string(Names.bus)])[0]?.list ?? []
        return connections.compactMap(\.string).filter { $0 != owner }.map { Process($0, on: bus) }
    }
}
