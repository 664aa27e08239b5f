/// Every fixed limit of the agent. Sizes are in bytes.
enum AgentLimits {
    /// A request or a reply, as in OpenSSH.
    static let message: Int = 256 << 10
    /// Connected at once. Each may hold a connection to the daemon, so this is half of what a uid gets there.
    static let clients: Int = 128
    /// The sessions that one connection may be bound to, as in OpenSSH.
    static let binds: Int = 16
    static let sessionID: Int = 128
    /// With the largest keys and the longest aliases, this many still fit a reply.
    static let keys: Int = 256
    /// Ours and the upstream agent's, with their certificates. OpenSSH refuses a longer list whole.
    static let offers: Int = 2048
    /// How long the upstream agent may hold up a list that has keys of ours, or a change of the lock.
    static let upstreamWait: Duration = .seconds(3)
    /// How long the daemon may hold up the upstream agent's keys. The first time, it may be starting on a slow TPM.
    static let daemonWait: Duration = .seconds(5)
    static let firstDaemonWait: Duration = .seconds(30)
    /// Each `known_hosts` file.
    static let knownHosts: Int = 64 << 20
    /// A client's command line, and each file of its configuration.
    static let hintText: Int = 1 << 20
    static let configurationFiles: Int = 64
    /// The names and the ports that are tried on a hashed entry.
    static let hintNames: Int = 1024
    static let hintPorts: Int = 16
    static let hostName: Int = 255
    /// How long a half-sent request or an unread reply may hold a connection.
    static let stall: Duration = .seconds(10)
}
