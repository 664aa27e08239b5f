import DBus
import KeystorePOSIX

/// A person's login on a seat or at a remote desktop, which has not begun to close.
struct Login {
    let uid: UInt32
    let userName: String
    /// It is in the foreground of a seat. logind calls every remote login active.
    let isActive: Bool
    var lockedHint: Bool
}

/// The calls that logind answers.
struct LoginManager {
    static let service: String = "org.freedesktop.login1"
    static let sessionInterface: String = "org.freedesktop.login1.Session"

    /// Not greeters, lock screens, service managers or logins that are still being authenticated.
    private static let personalClasses: Set<String> = ["user", "user-early", "user-light", "user-early-light"]

    private static let graphicalTypes: Set<String> = ["x11", "wayland", "mir"]

    let object: BusObject
    private let bus: Bus

    init(on bus: Bus, cancel: Descriptor? = nil) throws(BusError) {
        self.bus = bus
        object = BusObject(
            owner: try bus.owner(of: Self.service, cancel: cancel), path: "/org/freedesktop/login1",
            interface: "org.freedesktop.login1.Manager")
    }

    /// By object path.
    func logins(cancel: Descriptor? = nil) throws(BusError) -> [String: Login] {
        guard let sessions = try bus.call("ListSessions", on: object, cancel: cancel)[0]?.list else {
            throw .malformed(method: "ListSessions")
        }
        var logins: [String: Login] = [:]
        for session in sessions {
            guard let uid = session[1]?.uint32, let name = session[2]?.string,
                let seat = session[3]?.string,
                let path = session[4]?.string
            else { throw .malformed(method: "ListSessions") }
            guard let facts = try facts(ofSessionAt: path, cancel: cancel),
                !seat.isEmpty || Self.graphicalTypes.contains(facts["Type"]?.string ?? "")
            else { continue }
            guard let kind = facts["Class"]?.string, let state = facts["State"]?.string,
                let isActive = facts["Active"]?.bool, let hint = facts["LockedHint"]?.bool
            else { throw .malformed(method: "GetAll") }
            if Self.personalClasses.contains(kind), state != "closing" {
                logins[path] = Login(uid: uid, userName: name, isActive: isActive && !seat.isEmpty, lockedHint: hint)
            }
        }
        return logins
    }

    func isPreparingForSleep() throws(BusError) -> Bool {
        try bus.properties(of: object)["PreparingForSleep"]?.bool == true
    }

    /// Sleep waits until the descriptor is closed, or for logind's InhibitDelayMaxSec=.
    func delaySleep() throws(BusError) -> Descriptor {
        let arguments = ["sleep", "keystored", "Lock keys before sleep", "delay"]
        guard
            let inhibitor = try bus.call("Inhibit", on: object, arguments.map(BusValue.string))[0]?
                .descriptor
        else {
            throw .malformed(method: "Inhibit")
        }
        return inhibitor
    }

    /// Nil if the session has gone since it was listed.
    private func facts(ofSessionAt path: String, cancel: Descriptor?) throws(BusError) -> BusValue? {
        do {
            return try bus.properties(of: object.sibling(at: path, interface: Self.sessionInterface), cancel: cancel)
        } catch {
            if error.isNamed("org.freedesktop.DBus.Error.UnknownObject") { return nil }
            throw error
        }
    }
}
