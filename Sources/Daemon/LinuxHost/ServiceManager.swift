internal import CSystemd
import KeystorePOSIX

/// systemd's side of the daemon's life. Without systemd there is no socket, no watchdog, and nobody to tell.
package struct ServiceManager: Sendable {
    /// The socket that systemd listens on for us.
    package let listener: Descriptor?
    /// How often `feedWatchdog` must be called.
    package let watchdogInterval: Duration?

    package init() throws(SystemError) {
        var microseconds: UInt64 = 0
        watchdogInterval = sd_watchdog_enabled(0, &microseconds) > 0 ? .microseconds(microseconds / 2) : nil
        listener = try ActivatedSocket.take()
    }

    package func announceReady() { sd_notify(0, "READY=1") }

    package func announceStopping() { sd_notify(0, "STOPPING=1") }

    package func feedWatchdog() { sd_notify(0, "WATCHDOG=1") }
}
