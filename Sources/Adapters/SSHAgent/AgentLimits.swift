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
    /// A user's name or a namespace that a prompt shows.
    static let shownName: Int = 64
    /// How long a half-sent request or an unread reply may hold a connection.
    static let stall: Duration = .seconds(10)
}
