import SSHWire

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
    var frame: [UInt8] { SSHWriter.string(body) }

    private var body: [UInt8] {
        switch self {
        case .failure: [5]
        case .success: [6]
        case .identities(let identities):
            [12] + SSHWriter.uint32(identities.count)
                + identities.flatMap { SSHWriter.string($0.blob) + SSHWriter.string($0.comment) }
        case .signature(let signature): [14] + SSHWriter.string(signature)
        case .extensionFailure: [28]
        case .extensions: [29] + SSHWriter.string("query") + SSHWriter.string(SessionBind.name)
        }
    }
}
