import Glibc
import KeystorePOSIX
import PolicyFiles

/// A program that has connected to the agent.
struct Client {
    let socket: Descriptor
    /// Nil outside the agent's PID namespace.
    let pid: pid_t?

    /// Those with whom it shares approvals: the user's own programs, one sandboxed app, or nobody if that cannot be told.
    var party: String {
        guard let pid, case .success(let app) = Result(catching: { try ProcessFolder(pid: pid).app() }) else {
            return Route.unproven()
        }
        return app.map { "app \($0)" } ?? "user"
    }
}

extension UnixSocket.Credentials {
    var isOursOrRoot: Bool { uid == geteuid() || uid == 0 }
}
