import KeystoreAPI

/// A key that a caller wants made, checked for sense in itself.
package struct KeyOrder: Sendable {
    let alias: Alias
    let kind: KeyKind
    /// Nil asks for the best that the store has.
    let securityLevel: SecurityLevel?
    let policy: Policy
    /// Set exactly when the policy has `pinAttempts`.
    let pin: WeakSecret?
    let requireTPMGuard: Bool

    package init(
        _ alias: Alias, _ algorithm: Algorithm, purpose: Purpose? = nil, securityLevel: SecurityLevel? = nil,
        policy: Policy = Policy(), pin: WeakSecret? = nil, requireTPMGuard: Bool = false
    ) throws(KeystoreError) {
        func require(_ holds: Bool?, _ parameter: String, _ reason: @autoclosure () -> String) throws(KeystoreError) {
            if holds == false { throw .invalidParameter(parameter: parameter, reason: reason()) }
        }
        let purpose: Purpose = purpose ?? algorithm.defaultPurpose
        try require(
            algorithm == .p256 || purpose == algorithm.defaultPurpose, "purpose",
            "must be \(algorithm.defaultPurpose) for \(algorithm)")
        try require(
            policy.authentication.map { !$0.methods.isEmpty }, "policy.authentication.methods", "must name a method")
        try require(
            policy.authentication.map { $0.validSeconds >= 0 }, "policy.authentication.validSeconds",
            "must not be negative")
        try require(
            policy.pinAttempts.map((1...Limits.attempts).contains), "policy.pinAttempts",
            "must be 1 to \(Limits.attempts)")
        try require(
            policy.notBefore ?? .min <= policy.notAfter ?? .max, "policy.notAfter", "must not be before notBefore")
        try require(policy.maxUses.map { $0 >= 1 }, "policy.maxUses", "must be at least 1")
        try require(
            policy.pcrs.map { !$0.isEmpty && $0.allSatisfy((0...23).contains) }, "policy.pcrs",
            "must list numbers from 0 to 23")
        try require((pin == nil) == (policy.pinAttempts == nil), "pin", "and policy.pinAttempts must be given together")
        try require(!requireTPMGuard || pin != nil, "requireTPMGuard", "needs policy.pinAttempts")
        _ = try policy.lease?.checkedIssuer(as: "policy.lease")
        try pin?.checkLength(atLeast: Limits.shortestPin, as: "pin")

        var policy: Policy = policy
        policy.pcrs = policy.pcrs?.withoutRepeats
        policy.authentication = policy.authentication.map {
            Authentication($0.methods.withoutRepeats, validSeconds: $0.validSeconds)
        }
        self.kind = KeyKind(algorithm, purpose, policy)
        (self.alias, self.securityLevel, self.policy) = (alias, securityLevel, policy)
        (self.pin, self.requireTPMGuard) = (pin, requireTPMGuard)
    }
}

extension Array where Element: Hashable {
    fileprivate var withoutRepeats: [Element] {
        var seen: Set<Element> = []
        return filter { seen.insert($0).inserted }
    }
}
