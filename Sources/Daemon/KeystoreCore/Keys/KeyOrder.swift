import KeystoreAPI

/// A key that a caller wants made.
package struct KeyOrder: Sendable {
    let alias: Alias
    let algorithm: Algorithm
    let purpose: Purpose
    /// Nil asks for the best that the store has.
    let securityLevel: SecurityLevel?
    let policy: Policy
    let requireTPMGuard: Bool

    package init(
        _ alias: Alias, _ algorithm: Algorithm, purpose: Purpose? = nil, securityLevel: SecurityLevel? = nil,
        policy: Policy = Policy(), requireTPMGuard: Bool = false
    ) throws(KeystoreError) {
        let purpose: Purpose = purpose ?? algorithm.defaultPurpose
        guard algorithm == .p256 || purpose == algorithm.defaultPurpose else {
            throw .invalidParameter(
                parameter: "purpose", reason: "must be \(algorithm.defaultPurpose) for \(algorithm)")
        }
        if let field = policy.restrictions.first { throw .unsupported(what: "the policy field \(field)") }
        guard !requireTPMGuard else {
            throw .invalidParameter(parameter: "requireTPMGuard", reason: "needs policy.pinAttempts")
        }
        (self.alias, self.algorithm, self.purpose) = (alias, algorithm, purpose)
        (self.securityLevel, self.policy, self.requireTPMGuard) = (securityLevel, policy, requireTPMGuard)
    }
}
