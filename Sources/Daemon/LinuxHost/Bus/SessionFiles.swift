internal import CSystemd
import DBus
import KeystorePOSIX

/// Notices when logind rewrites its records of sessions.
///
/// A login that leaves a process behind stays as a "closing" session, and logind sends no signal for that change. It
/// does rewrite the session's file.
final class SessionFiles {
    let descriptor: Descriptor
    private let handle: OpaquePointer

    /// Nil where logind keeps no such files.
    init?() {
        var made: OpaquePointer?
        guard sd_login_monitor_new("session", &made) >= 0, let made else { return nil }
        handle = made
        descriptor = Descriptor(borrowing: sd_login_monitor_get_fd(made), name: "logind's session files")
    }

    deinit { sd_login_monitor_unref(handle) }

    /// Whether any has changed since the last time of asking.
    func takeChange() -> Bool {
        guard descriptor.canBeRead else { return false }
        sd_login_monitor_flush(handle)
        return true
    }
}
