import Glibc
import KeystorePOSIX
import KeystorePolicyFiles
import SSHWire

/// A program that has connected to the agent.
struct Client {
    let socket: Descriptor
    /// Nil outside the agent's PID namespace.
    let pid: pid_t?

    /// Those with whom it shares approvals: the user's own programs, one sandboxed app, or nobody if that cannot be told.
    var party: String {
        guard let pid else { return Route.unproven() }
        do {
            return try ProcessFolder(pid: pid).app().map { try "app " + sshFingerprint(of: Array($0.utf8)) }
                ?? Route.local
        } catch {
            return Route.unproven()
        }
    }
}

extension UnixSocket.Credentials {
    var isOursOrRoot: Bool { uid == geteuid() || uid == 0 }
}
