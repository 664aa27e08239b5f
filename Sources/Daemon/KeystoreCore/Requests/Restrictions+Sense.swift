import KeystoreAPI

extension Restrictions {
    /// The policy without repeats in its lists, if it makes sense.
    func checked() throws -> Restrictions { Restrictions(try all.map(checked)) }

    /// For a key that has no PIN yet, and is to have this policy.
    func checkFirstPin(_ pin: WeakSecret?) throws(KeystoreError) {
        try require((pin == nil) == (pinAttempts == nil), "pin", "and policy.pinAttempts must be given together")
        try pin?.checkLength(atLeast: Limits.shortestPin, as: "pin")
    }

    private func checked(_ restriction: Restriction) throws -> Restriction {
        let field = "policy.\(restriction.name.rawValue)"
        switch restriction {
        case .notBefore, .accessibility: break
        case .notAfter(let time): try require(notBefore ?? .min <= time, field, "must not be before notBefore")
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

func require(_ holds: Bool, _ parameter: String, _ reason: String) throws(KeystoreError) {
    guard holds else { throw .invalidParameter(parameter: parameter, reason: reason) }
}

extension Array where Element: Hashable {
    fileprivate var withoutRepeats: [Element] {
        var seen: Set<Element> = []
        return filter { seen.insert($0).inserted }
    }
}
