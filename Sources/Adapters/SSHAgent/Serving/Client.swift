import Glibc
import KeystorePOSIX

/// A program that has connected to the agent.
struct Client {
    let socket: Descriptor
    /// Nil outside the agent's PID namespace.
    let pid: pid_t?
}

extension UnixSocket.Credentials {
    var isOursOrRoot: Bool { uid == geteuid() || uid == 0 }
}
