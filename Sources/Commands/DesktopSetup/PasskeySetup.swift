import Glibc
import KeystoreAPI
import KeystorePOSIX

/// Has the passkey authenticator run in every login, and examines its device.
package enum PasskeySetup {
    private static let unit: String = "keystored-passkeys.service"
    private static let nodes: String = "/sys/class/hidraw"

    package static func plan(hasPasscode: Bool) throws -> Plan {
        guard hasPasscode else { return Plan(remarks: ["There can be none without a passcode."]) }
        guard try Files.status(of: "/dev/uhid") != nil else {
            return Plan(remarks: ["This system has no /dev/uhid, which \(unit) needs."])
        }
        guard let manager = UserManager() else {
            return Plan(remarks: ["No systemd answers for you. Start 'keystorectl passkeys serve' with your desktop."])
        }
        if let obstacle = manager.obstacle(to: unit) { return Plan(remarks: [obstacle]) }
        guard try Files.status(of: UHIDRelay.socket) != nil else {
            return Plan(remarks: ["keystored-uhid.socket does not run. Only root can start it."])
        }
        var plan = Plan(remarks: [
            "Browsers then offer your keystore as a security key. A passkey there dies with this machine,",
            "so give each site a second one, on a phone or another key.",
        ])
        if !manager.isEnabled(unit) { plan.changes.append(manager.change("enable", unit)) }
        if !manager.isActive(unit) { plan.changes.append(manager.change("start", unit)) }
        return plan
    }

    /// Nil for a user who has not asked for passkeys.
    static func check() -> Check? {
        guard let node = ownNode(), let status = try? Files.status(of: node) else {
            guard UserManager()?.isEnabled(unit) == true else { return nil }
            return Check(
                "passkeys", .fault, "\(unit) is enabled, but browsers find no device of yours",
                nextStep: "See why with 'journalctl --user -u \(unit)', and then restart that unit.")
        }
        // An ACL's mask shows in the group's bits.
        guard status.owner == geteuid(), status.mode == 0o600 else {
            return Check(
                "passkeys", .fault, "your security key \(node) is not yours alone, with the mode 0600",
                nextStep: "As root, see which rules apply: udevadm test \(nodes)/\(Files.name(of: node))")
        }
        return Check(
            "passkeys", .ok,
            "\(node) is your security key. A snap cannot see it, and a Flatpak app needs --device=all")
    }

    private static func ownNode() -> String? {
        let wanted = ["HID_PHYS=\(UHIDRelay.mark)", "HID_UNIQ=\(geteuid())"]
        let name = try? Files.list(nodes).first { name in
            let text = (try? Files.read("\(nodes)/\(name)/device/uevent", limit: 4096)) ?? []
            return Set(String(decoding: text, as: UTF8.self).split(separator: "\n").map(String.init)).isSuperset(
                of: wanted)
        }
        return name.map { "/dev/\($0)" }
    }
}
