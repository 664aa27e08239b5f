import KeystoreAPI
import KeystoreCommands
import KeystorePOSIX

/// Has the prompter run in every desktop login.
package struct PrompterSetup {
    static let unit: String = "keystored-prompter.service"
    private static let variables: [String] = ["WAYLAND_DISPLAY", "DISPLAY", "XAUTHORITY"]

    /// Whether this process was started on a desktop, and not over a forwarded display.
    static var isOnDesktop: Bool {
        Desktop().hasDisplay && Environment.value(of: "SSH_CONNECTION") == nil
    }

    package static func plan(in home: Home) throws -> Plan {
        guard let manager = UserManager() else {
            return Plan(remarks: ["No systemd answers for you. Start 'keystorectl prompter' with your desktop."])
        }
        if let obstacle = manager.obstacle(to: unit) { return Plan(remarks: [obstacle]) }
        var plan = Plan()
        if !manager.isEnabled(unit) { plan.changes.append(manager.change("enable", unit)) }
        let startsWithDesktop = manager.isActive("graphical-session.target")
        guard startsWithDesktop || isOnDesktop else {
            plan.remarks = [
                "It starts with your next desktop login. Until then, run 'keystorectl prompter' in a terminal."
            ]
            return plan
        }
        let autostart = home.configuration("autostart/keystored-prompter.desktop")
        if !startsWithDesktop, try Files.status(of: autostart.path) == nil {
            plan.changes.append(autostart.adding(autostartEntry))
            plan.remarks = [
                "This desktop starts no user units. If it ignores autostart files too, have it run that Exec line."
            ]
        }
        if isOnDesktop, !Desktop(environment: manager.environment).hasDisplay {
            let words =
                ["systemctl", "--user", "import-environment"] + variables.filter { Environment.value(of: $0) != nil }
            plan.changes += [Change(running: words), manager.change("restart", unit)]
        } else if !manager.isActive(unit) {
            plan.changes.append(manager.change("start", unit))
        }
        if isOnDesktop {
            let lacks = DesktopDiagnosis.dialogs(on: Desktop(), failure: .note).filter { $0.result != .ok }
            plan.remarks += lacks.map { "Note: \($0.detail). \($0.nextStep ?? "")" }
        }
        return plan
    }

    private static var autostartEntry: [String] {
        [
            "[Desktop Entry]", "Type=Application", "Name=Keystore prompts", "TryExec=keystorectl",
            "Exec=sh -c \"systemctl --user import-environment \(variables.joined(separator: " ")); "
                + "systemctl --user restart \(unit)\"",
        ]
    }
}
