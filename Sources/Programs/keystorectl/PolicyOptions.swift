import CommandKit
import KeystoreAPI
import KeystoreCommands
import KeystoreText

extension Policy {
    /// The options that `create`, `import` and `restrict` share.
    static let options: [Option] = [
        .accessibility, .authenticate, .validFor, .pinAttempts, .pinFile, .requireTPMGuard, .notBefore, .notAfter,
        .maxUses,
    ]

    /// The fields that the options name. If they give half of an authentication, `present` gives the other.
    init(_ invocation: Invocation, completing present: Authentication? = nil) throws(UsageError) {
        let time = "an RFC 3339 time, such as 2030-01-31T12:00:00Z"
        self.init(
            accessibility: invocation.term(.accessibility),
            authentication: try Self.authentication(from: invocation, completing: present),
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

    private static func authentication(from invocation: Invocation, completing present: Authentication?)
        throws(UsageError) -> Authentication?
    {
        let seconds = try invocation.value(.validFor, expected: "a duration, such as 90s or 5m", TimeSpan.parse)
        if invocation.has(.authenticate) {
            return Authentication(invocation.terms(.authenticate), validSeconds: seconds ?? present?.validSeconds ?? 0)
        }
        guard let seconds else { return nil }
        guard let present else {
            throw UsageError(
                "--valid-for says how long an authentication lasts",
                nextStep: "Add --authenticate. To make a key expire, use --not-after.")
        }
        return Authentication(present.methods, validSeconds: seconds)
    }
}

extension Option {
    static let accessibility: Option = Option(
        "accessibility", value: "WHEN", kind: .choice(words(of: Accessibility.self)),
        summary: "When it can be used. A new one has after-first-unlock")
    static let authenticate: Option = Option(
        "authenticate", value: "METHODS", kind: .choices(words(of: AuthenticationMethod.self)),
        summary: "Ask the user before each use")
    static let validFor: Option = Option(
        "valid-for", value: "DURATION", summary: "How long an authentication lasts, such as 90s or 5m")
    fileprivate static let pinAttempts: Option = Option(
        "pin-attempts", value: "N", summary: "Give the key a PIN; this many wrong ones in a row, up to 10, destroy it")
    fileprivate static let notBefore: Option = Option(
        "not-before", value: "TIME", summary: "When the key starts to work, such as 2030-01-31T12:00:00Z")
    fileprivate static let notAfter: Option = Option("not-after", value: "TIME", summary: "When the key stops working")
    fileprivate static let maxUses: Option = Option("max-uses", value: "N", summary: "How often the key can be used")
    static let pcrs: Option = Option(
        "pcrs", value: "LIST", summary: "Bind a tpm key to the present values of these PCRs, such as 0,7")

    static func words<Value: Term>(of _: Value.Type) -> [String] {
        Value.allCases.map(\.rawValue.dashed)
    }
}
