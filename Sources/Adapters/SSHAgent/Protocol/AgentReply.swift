import SSHWire
import SecretMemory

/// The agent's answer to one request.
enum AgentReply {
    case success
    case failure
    /// An extension that the agent knows has failed.
    case extensionFailure
    case extensions
    case identities([Offer])
    case signature([UInt8])
    /// The upstream agent's, as it came.
    case relayed(SecretBytes)

    var isSuccess: Bool { message == Self.success.message }

    var message: SecretBytes {
        switch self {
        case .failure: SecretBytes(copying: [5])
        case .success: SecretBytes(copying: [6])
        case .identities(let offers):
            SecretBytes(copying: [Offer.answer] + SSHWriter.uint32(offers.count) + offers.flatMap(\.encoded))
        case .signature(let signature): SecretBytes(joining: [14] as [UInt8], SSHWriter.string(signature))
        case .extensionFailure: SecretBytes(copying: [28])
        case .extensions: SecretBytes(copying: [29] + SSHWriter.string("query") + SSHWriter.string(SessionBind.name))
        case .relayed(let message): message
        }
    }
}
