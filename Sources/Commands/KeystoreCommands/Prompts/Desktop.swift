import DBus
import Glibc
import KeystorePOSIX
import KeystoreText

/// A user's graphical session, as a process's environment describes it, and what it offers a prompter.
package struct Desktop {
    package enum PinentryState: Equatable {
        case missing
        /// It would draw on a terminal: it is of that kind, or it lacks a display.
        case textOnly(path: String)
        case graphical(path: String)
        case broken(path: String, cause: String)
    }

    package enum NotificationState: Equatable {
        case unavailable(cause: String)
        /// The server shows notices, but cannot ask.
        case withoutActions
        case withActions
    }

    /// Nil is this process's own.
    let environment: [String: String]?

    package init(environment: [String: String]? = nil) { self.environment = environment }

    package var hasDisplay: Bool { ["WAYLAND_DISPLAY", "DISPLAY"].contains { value(of: $0) != nil } }

    /// The address of the session bus.
    package var sessionBus: String? {
        value(of: "DBUS_SESSION_BUS_ADDRESS")
            ?? value(of: "XDG_RUNTIME_DIR").map { "unix:path=\($0.utf8.percentEncoded(sparing: "/._-"))/bus" }
    }

    /// Starts the pinentry that a prompter would choose here, and asks what kind it is. Nothing is shown.
    package func examinePinentry() -> PinentryState { Pinentry(usualOn: self)?.examine() ?? .missing }

    /// Asks the notification server what it can do. The bus may start it for that. Nothing is shown.
    package func examineNotifications() -> NotificationState {
        guard let sessionBus else { return .unavailable(cause: "there is no session bus") }
        do {
            return try NotificationServer(on: sessionBus).canAsk ? .withActions : .withoutActions
        } catch {
            return .unavailable(cause: error.description)
        }
    }

    /// Looks for a program as a shell does.
    package func path(of name: String) -> String? {
        let folders = (value(of: "PATH") ?? "/usr/bin:/bin").split(separator: ":")
        let candidates = name.contains("/") ? [name] : folders.map { "\($0)/\(name)" }
        return candidates.first { access($0, X_OK) == 0 && (try? Files.status(of: $0))?.kind == .regular }
    }

    private func value(of name: String) -> String? {
        guard let environment else { return Environment.value(of: name) }
        return environment[name].flatMap { $0.isEmpty ? nil : $0 }
    }
}
