import CommandKit
import KeystoreAPI
import KeystoreCommands
import KeystoreText
import SecretMemory

/// What `create` and `import` are told about a new key, apart from the key itself.
struct NewKey {
    static let options: [Option] = [
        .purpose, .level, .accessibility, .authenticate, .validFor, .pinAttempts, .pinFile, .requireTPMGuard,
        .notBefore, .notAfter, .maxUses, .pcrs,
    ]

    let purpose: Purpose?
    let level: SecurityLevel?
    let policy: Policy
    let needsTPMGuard: Bool
    private let pin: SecretSource?

    init(_ invocation: Invocation) throws {
        purpose = invocation.term(.purpose)
        level = invocation.term(.level)
        policy = try Self.policy(from: invocation)
        needsTPMGuard = invocation.has(.requireTPMGuard)
        pin = try Self.pinSource(for: policy, invocation)
    }

    func readPIN() throws -> SecretBytes? { try pin?.readNew("New PIN") }

    func announce(_ key: Key, in context: Context) throws {
        if policy.pcrs != nil {
            Keystorectl.program.tell("warning: a firmware update can change these PCRs and strand the key for good")
        }
        if key.enforcedBy["pinAttempts"] == .daemon { Keystorectl.program.warnOfDaemonGuard(for: "PINs") }
        context.warnUnlessOffered(key)
        let facts = "\(key.algorithm), purpose \(key.purpose), level \(key.securityLevel)"
        try context.report(key, rows: [["The key '\(key.alias)' is ready: \(facts)."]])
    }

    private static func pinSource(for policy: Policy, _ invocation: Invocation) throws -> SecretSource? {
        if policy.pinAttempts != nil { return try SecretSource(.pinFile, in: invocation, for: "the key's new PIN") }
        guard let stray = [.pinFile, .requireTPMGuard].first(where: invocation.has) else { return nil }
        throw UsageError("\(stray.spelling) is for a key with a PIN", nextStep: "Add --pin-attempts N.")
    }

    private static func policy(from invocation: Invocation) throws(UsageError) -> Policy {
        let time = "an RFC 3339 time, such as 2030-01-31T12:00:00Z"
        return Policy(
            accessibility: invocation.term(.accessibility),
            authentication: try authentication(from: invocation),
            pinAttempts: try invocation.count(.pinAttempts),
            notBefore: try invocation.value(.notBefore, expected: time, Timestamp.parse),
            notAfter: try invocation.value(.notAfter, expected: time, Timestamp.parse),
            maxUses: try invocation.count(.maxUses),
            pcrs: try invocation.value(.pcrs, expected: "PCR numbers, such as 0,7") { text in
                let items = text.commaSeparatedItems
                let numbers = items.compactMap { UInt8($0).map(Int.init) }
                return numbers.count == items.count ? numbers : nil
            })
    }

    private static func authentication(from invocation: Invocation) throws(UsageError) -> Authentication? {
        let seconds = try invocation.value(.validFor, expected: "a duration, such as 90s or 5m", TimeSpan.parse)
        if invocation.has(.authenticate) {
            return Authentication(invocation.terms(.authenticate), validSeconds: seconds ?? 0)
        }
        guard seconds == nil else {
            throw UsageError(
                "--valid-for says how long an authentication lasts",
                nextStep: "Add --authenticate, or use --not-after to make the key expire.")
        }
        return nil
    }
}

extension Option {
    fileprivate static let purpose: Option = Option(
        "purpose", value: "PURPOSE", kind: .choice(words(of: Purpose.self)), summary: "What the key does")
    fileprivate static let level: Option = Option(
        "level", value: "LEVEL", kind: .choice(words(of: SecurityLevel.self)),
        summary: "Where the key is used, by default the best that the store has")
    fileprivate static let accessibility: Option = Option(
        "accessibility", value: "WHEN", kind: .choice(words(of: Accessibility.self)),
        summary: "When the key works, by default after-first-unlock")
    fileprivate static let authenticate: Option = Option(
        "authenticate", value: "METHODS", kind: .choices(words(of: AuthenticationMethod.self)),
        summary: "Ask the user before each use")
    fileprivate static let validFor: Option = Option(
        "valid-for", value: "DURATION", summary: "How long an authentication lasts, such as 90s or 5m")
    fileprivate static let pinAttempts: Option = Option(
        "pin-attempts", value: "N", summary: "Give the key a PIN; this many wrong ones in a row, up to 10, destroy it")
    fileprivate static let notBefore: Option = Option(
        "not-before", value: "TIME", summary: "When the key starts to work, such as 2030-01-31T12:00:00Z")
    fileprivate static let notAfter: Option = Option("not-after", value: "TIME", summary: "When the key stops working")
    fileprivate static let maxUses: Option = Option("max-uses", value: "N", summary: "How often the key can be used")
    fileprivate static let pcrs: Option = Option(
        "pcrs", value: "LIST", summary: "Bind a tpm key to the present values of these PCRs, such as 0,7")

    private static func words<Value: Term>(of _: Value.Type) -> [String] {
        Value.allCases.map(\.rawValue.dashed)
    }
}
