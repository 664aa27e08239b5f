import Glibc
import KeystoreAPI
import KeystoreCommands
import KeystorePOSIX

/// Looks for a screen locker that tells logind nothing, behind which the keystore would stay unlocked.
struct ScreenLockers {
    /// Each runs for as long as the screen is locked, and sets no `LockedHint`.
    private static let silent: [String] = [
        "swaylock", "hyprlock", "gtklock", "waylock", "i3lock", "slock", "xlock", "xsecurelock", "xtrlock", "physlock",
    ]
    /// Each runs all the time, and locks when the user is idle.
    private static let timers: [String] = ["swayidle", "xautolock", "xidlehook", "xss-lock", "xscreensaver"]
    /// Their own lockers set the hint.
    private static let desktops: [String] = ["GNOME", "KDE"]
    private static let nextStep: String =
        "Have it run 'keystorectl lock' first. To try it, run 'sleep 20; keystorectl status' and lock the screen."

    /// The command lines of the user's processes.
    let running: [[String]]
    let installed: [String]
    /// `XDG_CURRENT_DESKTOP`.
    let desktop: String

    /// Nil if there is nothing to say.
    static func check(isKeystoreLocked: Bool) -> Check? {
        let running = ((try? Files.list("/proc")) ?? []).compactMap { name -> [String]? in
            guard Int32(name) != nil, (try? Files.status(of: "/proc/\(name)"))?.owner == getuid(),
                let line = try? Files.read("/proc/\(name)/cmdline", limit: 64 << 10)
            else { return nil }
            return line.split(separator: 0).map { String(decoding: $0, as: UTF8.self) }
        }
        let installed = PrompterSetup.isOnDesktop ? silent.filter { Desktop().path(of: $0) != nil } : []
        return ScreenLockers(
            running: running, installed: installed, desktop: Environment.value(of: "XDG_CURRENT_DESKTOP") ?? ""
        )
        .check(isKeystoreLocked: isKeystoreLocked)
    }

    func check(isKeystoreLocked: Bool) -> Check? {
        func name(_ words: [String]) -> String { Files.name(of: words.first ?? "") }
        if !isKeystoreLocked, let locker = running.map(name).first(where: Self.silent.contains) {
            return Check(
                "locker", .fault, "\(locker) has locked the screen, and the keystore is not locked",
                nextStep: Self.nextStep)
        }
        if let timer = running.first(where: { Self.timers.contains(name($0)) }) {
            func tells(_ command: String) -> Bool {
                ["keystorectl lock", "loginctl lock-session"].contains(where: command.has)
            }
            // swayidle takes one command for each event. Its event `lock` comes from logind.
            let hasSilentEvent = zip(timer, timer.dropFirst()).contains { before, command in
                before != "lock" && !tells(command)
                    && Self.silent.contains(name(command.split(separator: " ").map(String.init)))
            }
            if tells(timer.joined(separator: " ")), !hasSilentEvent {
                return Check("locker", .ok, "\(name(timer)) locks the keystore with the screen")
            }
            return Check(
                "locker", .note, "\(name(timer)) is running, and may lock the screen without telling logind",
                nextStep: Self.nextStep)
        }
        guard let locker = installed.first,
            !desktop.split(separator: ":").contains(where: { Self.desktops.contains(String($0)) })
        else { return nil }
        return Check(
            "locker", .note, "\(locker) is installed, and locks the screen without telling logind",
            nextStep: Self.nextStep)
    }
}
