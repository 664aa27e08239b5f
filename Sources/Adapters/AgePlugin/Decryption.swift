import AgeWire
import KeystoreAPI
import KeystoreClient
import KeystoreCryptography
import SecretMemory

/// The state machine `identity-v1`.
///
/// Tags are compared before any key is used, so a foreign file costs no prompt and no TPM command. If a file is for a key
/// that cannot be used, that is an error: silence would have age say that no identity matched.
package struct Decryption {
    package typealias Agreement = @Sendable () throws -> SecretBytes
    /// Runs a use of a key, and sees to the prompts that it opens.
    package typealias Approving = (Keystore, Key, @escaping Agreement) throws -> SecretBytes

    /// What `age -j keystored` sends. It stands for every key.
    private static let anyKey: String = Bech32.text([], prefix: TaggedRecipient.Form.identity.rawValue)

    private var conversation: Conversation
    private let connect: () throws -> Keystore
    private let approving: Approving
    private var identities: [TaggedRecipient] = []
    private var triesEveryKey: Bool = false
    private var listed: AgeKeys?

    package init(
        in conversation: Conversation, connect: @escaping () throws -> Keystore, approving: @escaping Approving
    ) {
        self.conversation = conversation
        self.connect = connect
        self.approving = approving
    }

    package mutating func run() throws {
        var names: [String] = []
        var files: [Int: [Stanza]] = [:]
        try conversation.readCommands { name, arguments, body in
            if name == "add-identity" { names.append(arguments.joined(separator: " ")) }
            guard name == "recipient-stanza", let file = arguments.first.flatMap({ Int($0) }) else { return }
            files[file, default: []].append(Stanza(Array(arguments.dropFirst()), body: body))
        }
        for (index, name) in names.enumerated() {
            if let identity = TaggedRecipient(name, as: .identity) {
                identities.append(identity)
            } else if name.lowercased() == Self.anyKey {
                triesEveryKey = true
            } else {
                let advice = "`keystorectl public age/NAME --format age-identity` gives a key's"
                try conversation.report(
                    Refusal("this is no identity of keystored's. \(advice)"), about: "identity", "\(index)")
                return try conversation.finish()
            }
        }
        for (file, stanzas) in files.sorted(by: { $0.key < $1.key }) { try decrypt(file, stanzas) }
        try conversation.finish()
    }

    private mutating func decrypt(_ file: Int, _ stanzas: [Stanza]) throws {
        var tagged: [TaggedRecipient.Wrapped] = []
        for (index, stanza) in stanzas.enumerated() {
            do {
                if let wrapped = try TaggedRecipient.Wrapped(stanza) { tagged.append(wrapped) }
            } catch {
                return try conversation.report(error, about: "stanza", "\(file)", "\(index)")
            }
        }
        let fileKey: SecretBytes?
        do {
            fileKey = try tagged.isEmpty ? nil : unwrapAny(of: tagged)
        } catch {
            return try conversation.report(error, about: "internal")
        }
        if let fileKey { try conversation.send(Stanza(["file-key", "\(file)"], body: fileKey)) }
    }

    /// Each key is used once at most, however many stanzas a file addresses to it.
    private mutating func unwrapAny(of tagged: [TaggedRecipient.Wrapped]) throws -> SecretBytes? {
        var failure: (any Error)?
        var tried: Set<[UInt8]> = []
        for recipient in try identities + (triesEveryKey ? keys().usable.map(\.recipient) : []) {
            guard tried.insert(recipient.key.point).inserted,
                let wrapped = try tagged.first(where: recipient.isAddressed)
            else { continue }
            do {
                return try unwrap(wrapped, for: recipient)
            } catch {
                failure = failure ?? error
            }
        }
        if let failure { throw failure }
        if triesEveryKey, let key = try keys().damaged {
            throw KeystoreError.keyInvalidated(alias: key.alias, reason: .damaged)
        }
        return nil
    }

    private mutating func unwrap(_ wrapped: TaggedRecipient.Wrapped, for recipient: TaggedRecipient) throws
        -> SecretBytes
    {
        let keys = try keys()
        guard let key = keys.usable.first(where: { $0.recipient.key.point == recipient.key.point })?.key else {
            throw Refusal(
                "the file is for this identity, but the keystore has no sound key under \(AgeKey.prefix) for it. "
                    + "`keystorectl list` shows your keys")
        }
        do {
            return try recipient.unwrap(wrapped) { sender in
                let pin = try key.policy.pinAttempts == nil || key.invalidated ? nil : askForPin(of: key)
                return try approving(keys.keystore, key) { [keystore = keys.keystore.expecting(id: key.id)] in
                    try keystore.agree(sender.der, with: key.alias, pin: pin, reason: "Decrypt a file with age")
                }
            }
        } catch CryptographyError.notAuthentic {
            throw Refusal("the file is for the key '\(key.alias)', but its header is damaged. Use another copy of it")
        }
    }

    /// An empty answer is no guess, and must not cost an attempt.
    private mutating func askForPin(of key: Key) throws -> SecretBytes {
        guard let pin = try conversation.requestSecret("PIN of the key '\(key.alias)':"), !pin.isEmpty else {
            throw KeystoreError.pinRequired(alias: key.alias)
        }
        return pin
    }

    private mutating func keys() throws -> AgeKeys {
        let keys = try listed ?? AgeKeys(in: connect())
        listed = keys
        return keys
    }
}
