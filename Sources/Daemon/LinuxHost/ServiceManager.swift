internal import CSystemd
import Glibc
import POSIX

/// systemd's side of the daemon's life. Without systemd there is no socket, no watchdog, and nobody to tell.
package struct ServiceManager: Sendable {
    /// The socket that systemd listens on for us.
    package let listener: Descriptor?
    /// How often `feedWatchdog` must be called.
    package let watchdogInterval: Duration?

    package init() throws(SystemError) {
        var microseconds: UInt64 = 0
        watchdogInterval = sd_watchdog_enabled(0, &microseconds) > 0 ? .microseconds(microseconds / 2) : nil
        let count: Int32 = sd_listen_fds(0)
        guard count != 0 else {
            listener = nil
            return
        }
        guard count == 1, sd_is_socket_unix(SD_LISTEN_FDS_START, Int32(SOCK_STREAM.rawValue), 1, nil, 0) > 0 else {
            throw SystemError("use what systemd passed, which must be one ListenStream= with a path", code: ENOTSOCK)
        }
        // A client may give up between poll and accept.
        try systemCall("use systemd's socket") { fcntl(SD_LISTEN_FDS_START, F_SETFL, O_NONBLOCK) }
        listener = Descriptor(owning: SD_LISTEN_FDS_START, name: "systemd's socket")
    }

    package func announceReady() { sd_notify(0, "READY=1") }

    package func announceStopping() { sd_notify(0, "STOPPING=1") }

    package func feedWatchdog() { sd_notify(0, "WATCHDOG=1") }
}
