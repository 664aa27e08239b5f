/// The agent's answer to one request.
enum AgentReply {
    case success
    case failure
    /// An extension that the agent knows has failed.
    case extensionFailure
    case extensions
    case identities([Identity])
    case signature([UInt8])

    /// With its length in front.
    var frame: [UInt8] { SSHWire.string(body) }

    private var body: [UInt8] {
        switch self {
        case .failure: [5]
        case .success: [6]
        case .identities(let identities):
            [12] + SSHWire.uint32(identities.count)
                + identities.flatMap { SSHWire.string($0.blob) + SSHWire.string($0.comment) }
        case .signature(let signature): [14] + SSHWire.string(signature)
        case .extensionFailure: [28]
        case .extensions: [29] + SSHWire.string("query") + SSHWire.string(SessionBind.name)
        }
    }
}
