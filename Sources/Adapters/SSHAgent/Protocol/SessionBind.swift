import SSHWire

/// A client's claim that this connection serves an SSH session, with the server's signature from the key exchange.
package struct SessionBind: Equatable, Sendable {
    static let name: String = "session-bind@openssh.com"

    let hostKey: [UInt8]
    let sessionID: [UInt8]
    let signature: [UInt8]
    /// The connection is handed to that host, as opposed to being used to log in to it.
    let isForwarding: Bool
}

extension SessionBind {
    init<Bytes>(reading reader: inout SSHReader<Bytes>) throws(MalformedSSH) {
        try self.init(
            hostKey: Array(reader.string()), sessionID: Array(reader.string()), signature: Array(reader.string()),
            isForwarding: reader.boolean())
        try reader.finish()
        guard (1...AgentLimits.sessionID).contains(sessionID.count) else { throw MalformedSSH() }
    }
}
