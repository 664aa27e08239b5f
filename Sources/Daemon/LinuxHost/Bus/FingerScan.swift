import DBus
import KeystoreCore
import KeystorePOSIX

/// One question to the reader, on a connection of its own. If all else fails, fprintd ends the claim when that closes.
struct FingerScan {
    private static let service: String = "net.reactivated.Fprint"
    /// The signals after which the user may no longer hold the seat.
    private static let seatChanges: Set<String> = ["PropertiesChanged", "SessionRemoved", "NameOwnerChanged"]

    private let uid: UInt32
    private let cancel: Descriptor
    private let bus: Bus
    private let logind: LoginManager

    init(of uid: UInt32, cancel: Descriptor) throws(BusError) {
        self.uid = uid
        self.cancel = cancel
        bus = try Bus()
        try bus.follow(LoginManager.service, cancel: cancel)
        logind = try LoginManager(on: bus, cancel: cancel)
    }

    /// The user's name, while they hold the foreground of a seat. Behind a lock screen they do not: they cannot see the
    /// question, and their touch is meant for the lock screen.
    func userAtSeat() throws(BusError) -> String? {
        // To fprintd, an empty name means whoever calls.
        try logind.logins(cancel: cancel).values
            .first { $0.uid == uid && $0.isActive && !$0.lockedHint && !$0.userName.isEmpty }?.userName
    }

    func run(mismatch: () -> Bool) throws(BusError) -> Verdict {
        try bus.follow(Self.service, cancel: cancel)
        let owner = try bus.owner(starting: Self.service, cancel: cancel)
        guard let name = try userAtSeat() else { return .unavailable }
        let device = try reader(of: name, at: owner)

        // Calls that change the reader's state are seen through, so that it is free when the next question's turn comes.
        try bus.call("Claim", on: device, [.string(name)])
        defer { _ = try? bus.call("Release", on: device) }
        while true {
            let verdict = try verify(on: device)
            guard verdict == .refused, mismatch() else { return verdict }
        }
    }

    /// fprintd files prints by reader. This takes the reader with the most of the user's, as pam_fprintd does, so it is
    /// the one that they touch to log in. If none has any, the default reader says what is wrong.
    private func reader(of name: String, at owner: String) throws(BusError) -> BusObject {
        let manager = BusObject(
            owner: owner, path: "/net/reactivated/Fprint/Manager", interface: "net.reactivated.Fprint.Manager")
        func device(at path: String) -> BusObject {
            manager.sibling(at: path, interface: "net.reactivated.Fprint.Device")
        }
        let paths = (try? bus.call("GetDevices", on: manager, cancel: cancel))?[0]?.list?.compactMap(\.string) ?? []
        let enrolled = paths.map(device).compactMap { reader in
            // Having no prints is an error.
            let fingers = try? bus.call("ListEnrolledFingers", on: reader, [.string(name)], cancel: cancel)
            return fingers?[0]?.list.map { (reader: reader, prints: $0.count) }
        }
        if let best = enrolled.max(by: { $0.prints < $1.prints }) { return best.reader }
        guard let path = try bus.call("GetDefaultDevice", on: manager, cancel: cancel)[0]?.string else {
            throw .malformed(method: "GetDefaultDevice")
        }
        return device(at: path)
    }

    private func verify(on device: BusObject) throws(BusError) -> Verdict {
        // VerifyStatus is broadcast and names no user. Whatever came before this point is about some other scan.
        while try bus.nextSignal() != nil {}
        guard try userAtSeat() != nil else { return .unavailable }
        try bus.call("VerifyStart", on: device, [.string("any")])
        defer { _ = try? bus.call("VerifyStop", on: device) }

        while !cancel.canBeRead {
            guard let signal = try bus.nextSignal() else {
                try bus.wait(until: nil, or: [cancel])
                continue
            }
            if signal.changesOwner(of: Self.service) { throw .absent(service: Self.service) }
            if signal.source == device, signal.name == "VerifyStatus" {
                // Until it is done, the reader only asks for a better touch.
                if signal.arguments[1]?.bool == true { return try verdict(on: signal.arguments[0]?.string ?? "") }
            } else if signal.source.owner != device.owner, Self.seatChanges.contains(signal.name),
                try userAtSeat() == nil
            {
                return .unavailable
            }
        }
        return .cancelled
    }

    private func verdict(on status: String) throws(BusError) -> Verdict {
        switch status {
        case "verify-match": return try userAtSeat() == nil ? .unavailable : .approved
        case "verify-no-match": return .refused
        default: throw .failed(name: status, message: "the reader gave up")
        }
    }
}
