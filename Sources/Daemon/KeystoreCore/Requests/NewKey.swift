import KeystoreAPI
import KeystoreJSON

/// What making a key and importing one both say of it.
struct NewKey: Sendable {
    let owner: Owner?
    let alias: Alias
    let purpose: KeyPurpose?
    /// Nil asks for the best that the store has.
    let level: KeyLevel?
    let restrictions: Restrictions
    /// Set exactly when the policy has `pinAttempts`.
    let pin: WeakSecret?
    let requireTPMGuard: Bool
    let attributes: Attributes

    init(from fields: inout Fields) throws {
        alias = try fields.required("alias")
        purpose = try fields.optional("purpose")
        level = try fields.optional("securityLevel")
        let policy = try fields.optional("policy") ?? Restrictions([])
        requireTPMGuard = try fields.optional("requireTPMGuard") ?? false
        owner = try fields.optional("owner")
        pin = try fields.optional("pin")
        attributes = try fields.optional("attributes") ?? Attributes()

        restrictions = Restrictions(try policy.all.map { try Self.checked($0, in: policy) })
        try require((pin == nil) == (policy.pinAttempts == nil), "pin", "and policy.pinAttempts must be given together")
        try require(!requireTPMGuard || pin != nil, "requireTPMGuard", "needs policy.pinAttempts")
        try pin?.checkLength(atLeast: Limits.shortestPin, as: "pin")
        try attributes.checkSize()
    }

    /// The restriction without repeats in its lists, if it makes sense.
    private static func checked(_ restriction: Restriction, in policy: Restrictions) throws -> Restriction {
        let field = "policy.\(restriction.name.rawValue)"
        switch restriction {
        case .notBefore, .accessibility: break
        case .notAfter(let time): try require(policy.notBefore ?? .min <= time, field, "must not be before notBefore")
        case .maxUses(let count): try require(count >= 1, field, "must be at least 1")
        case .lease(let terms): _ = try terms.checkedIssuer(as: field)
        case .pinAttempts(let count):
            try require((1...Limits.attempts).contains(count), field, "must be 1 to \(Limits.attempts)")
        case .pcrs(let numbers):
            try require(
                !numbers.isEmpty && numbers.allSatisfy((0...23).contains), field, "must list numbers from 0 to 23")
            return .pcrs(numbers.withoutRepeats)
        case .authentication(let methods, let seconds):
            try require(!methods.isEmpty, "\(field).methods", "must name a method")
            try require(seconds >= 0, "\(field).validSeconds", "must not be negative")
            return .authentication(methods.withoutRepeats, validSeconds: seconds)
        }
        return restriction
    }
}

private func require(_ holds: Bool, _ parameter: String, _ reason: String) throws(KeystoreError) {
    guard holds else { throw .invalidParameter(parameter: parameter, reason: reason) }
}

extension Array where Element: Hashable {
    fileprivate var withoutRepeats: [Element] {
        var seen: Set<Element> = []
        return filter { seen.insert($0).inserted }
    }
}
