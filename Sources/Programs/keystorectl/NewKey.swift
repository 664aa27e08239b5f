import CommandKit
import KeystoreAPI
import KeystoreClient
import KeystoreCommands
import KeystorePOSIX
import KeystoreText
import SecretMemory

/// What `create` and `import` are told about a new key, apart from the key itself.
struct NewKey {
    static let options: [Option] =
        [.purpose, .level] + Policy.options + [.pcrs, .attribute, .recoverable, .thisDeviceOnly]

    let purpose: Purpose?
    let level: SecurityLevel?
    let policy: Policy
    let attributes: [String: String]
    let needsTPMGuard: Bool
    private let recoverable: Bool?
    private let pin: SecretSource?

    init(_ invocation: Invocation) throws {
        purpose = invocation.term(.purpose)
        level = invocation.term(.level)
        policy = try Policy(invocation)
        attributes = try Self.attributes(from: invocation)
        needsTPMGuard = invocation.has(.requireTPMGuard)
        recoverable = try invocation.isRecoverable()
        pin = try Self.pinSource(for: policy, invocation)
    }

    func readPIN() throws -> SecretBytes? { try pin?.readNew("New PIN") }

    /// A key that seals, agrees or decrypts stands for data, so someone at a terminal is asked. Nil leaves it to the daemon.
    func isRecoverable(for defaultPurpose: Purpose, in keystore: Keystore, _ context: Context) throws -> Bool? {
        guard recoverable == nil, purpose ?? defaultPurpose != .sign, level != .tpm, policy.canHaveCopy,
            Descriptor.standardInput.isTerminal, let terminal = context.terminal,
            (try? keystore.recoveryState())?.isAllowed == true, (try? keystore.key(context.alias)) == nil
        else { return recoverable }
        try terminal.show([
            "What this key encrypts is lost with the key. If it is recoverable, your recovery code brings it back on",
            "any machine. If not, no copy of it exists, and it can live inside the TPM.",
        ])
        guard let answer = try terminal.answer("Should it outlive this machine?") else {
            throw Failure("NotConfirmed", cause: "there was no answer, so no key was made", nextStep: "Run it again.")
        }
        return answer
    }

    func announce(_ key: Key, in context: Context) throws {
        if policy.pcrs != nil {
            Keystorectl.program.tell("warning: a firmware update can change these PCRs and strand the key for good")
        }
        if key.enforcedBy["pinAttempts"] == .daemon { Keystorectl.program.warnOfDaemonGuard(for: "PINs") }
        context.warnUnlessOffered(key)
        let facts =
            "\(key.algorithm), purpose \(key.purpose), level \(key.securityLevel)"
            + (key.recoverable ? ", recoverable" : "")
        try context.report(key, rows: [["The key '\(key.alias)' is ready: \(facts)."]])
        if key.recoverable { CodeOutput.ensureCode(forRecordOf: key.owner, orWarn: true, context) }
    }

    static func pinSource(for policy: Policy, _ invocation: Invocation) throws -> SecretSource? {
        if policy.pinAttempts != nil { return try SecretSource(.pinFile, in: invocation, for: "the key's new PIN") }
        guard let stray = [.pinFile, .requireTPMGuard].first(where: invocation.has) else { return nil }
        throw UsageError("\(stray.spelling) is for a key with a PIN", nextStep: "Add --pin-attempts N.")
    }

    private static func attributes(from invocation: Invocation) throws(UsageError) -> [String: String] {
        var attributes: [String: String] = [:]
        for pair in invocation.values(.attribute) {
            let parts = pair.unicodeScalars.split(separator: "=", maxSplits: 1, omittingEmptySubsequences: false).map(
                String.init)
            guard parts.count == 2 else {
                throw UsageError("'\(pair)' is not a valid value for --attribute", nextStep: "Give NAME=VALUE.")
            }
            guard attributes.updateValue(parts[1], forKey: parts[0].withoutSurroundingBlanks) == nil else {
                throw UsageError("the attribute '\(parts[0])' is given twice", nextStep: "Keep the one that you mean.")
            }
        }
        return attributes
    }
}

extension Policy {
    /// Whether the question is worth asking. The daemon decides.
    fileprivate var canHaveCopy: Bool {
        pinAttempts == nil && pcrs == nil && maxUses == nil && authentication?.methods.contains(.polkit) != true
    }
}

extension Option {
    fileprivate static let purpose: Option = Option(
        "purpose", value: "PURPOSE", kind: .choice(words(of: Purpose.self)), summary: "What the key does")
    fileprivate static let level: Option = Option(
        "level", value: "LEVEL", kind: .choice(words(of: SecurityLevel.self)),
        summary: "Where the key is used, by default the best that the store has")
    fileprivate static let attribute: Option = Option(
        "attribute", value: "NAME=VALUE", isRepeatable: true,
        summary: "Keep this text with the key; it may be given again")
}
