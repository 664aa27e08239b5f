import AgeWire
import SecretMemory

extension Conversation {
    /// The state machine `recipient-v1`. It needs no daemon.
    package mutating func encrypt() throws {
        var recipients: [TaggedRecipient?] = []
        var identities: [TaggedRecipient?] = []
        var fileKeys: [SecretBytes] = []
        try readCommands { name, arguments, body in
            switch name {
            case "add-recipient": recipients.append(TaggedRecipient(arguments.joined(separator: " "), as: .plugin))
            case "add-identity": identities.append(TaggedRecipient(arguments.joined(separator: " "), as: .identity))
            case "wrap-file-key": fileKeys.append(body)
            default: break
            }
        }
        let advice = "`keystorectl public age/NAME --format age-plugin` gives a key's recipient"
        if let index = recipients.firstIndex(where: { $0 == nil }) {
            try report(Refusal("this is no recipient of keystored's. \(advice)"), about: "recipient", "\(index)")
        } else if let index = identities.firstIndex(where: { $0 == nil }) {
            try report(Refusal("this names no key to encrypt to. \(advice)"), about: "identity", "\(index)")
        } else {
            for (index, fileKey) in fileKeys.enumerated() {
                for recipient in (recipients + identities).compactMap(\.self) {
                    let stanza = try recipient.wrap(fileKey)
                    try send(Stanza(["recipient-stanza", "\(index)"] + stanza.words, body: stanza.body))
                }
            }
        }
        try finish()
    }
}
