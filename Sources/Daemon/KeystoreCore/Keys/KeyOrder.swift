import KeystoreAPI
import KeystoreCryptography
import SecretMemory

/// A key that a caller wants made or taken in, checked for sense in itself.
package struct KeyOrder: Sendable {
    let alias: Alias
    let algorithm: Algorithm
    private let purpose: Purpose
    /// Nil asks for the best that the store has.
    let securityLevel: SecurityLevel?
    private(set) var policy: Policy
    /// Set exactly when the policy has `pinAttempts`.
    let pin: WeakSecret?
    let requireTPMGuard: Bool
    /// The owner's key whose place this one will take.
    package var replaces: Alias?
    /// The key itself, if it comes from outside.
    private(set) var imported: KeyPair?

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
        self.algorithm = algorithm
        self.purpose = purpose
        (self.alias, self.securityLevel, self.policy) = (alias, securityLevel, policy)
        (self.pin, self.requireTPMGuard) = (pin, requireTPMGuard)
    }

    /// `order` makes the order for the algorithm that the key turns out to have.
    package init(importing pkcs8: SecretBytes, _ order: (Algorithm) throws -> KeyOrder) throws {
        let pair: KeyPair?
        do {
            pair = try KeyPair(pkcs8: pkcs8)
        } catch {
            guard error == .invalidKey else { throw error }
            throw KeystoreError.invalidParameter(parameter: "privateKey", reason: "must be unencrypted PKCS#8 in DER")
        }
        guard let pair: KeyPair else {
            throw KeystoreError.unsupported(
                what: "a private key that is not P-256, P-384, Ed25519, or RSA of 2048 or 3072 bits")
        }
        self = try order(Algorithm(rawValue: pair.kind.rawValue))
        imported = pair
    }

    var kind: KeyKind { KeyKind(algorithm, purpose, policy) }

    /// The order with its accessibility settled. A service has no user who could unlock its keys.
    func resolved(for owner: Owner) -> KeyOrder {
        var order = self
        order.policy = policy.defaulting(to: owner.uid == nil ? .always : .afterFirstUnlock)
        return order
    }

    /// The slow part, which comes after every check of the caller's rights and room.
    func material(from engine: any Engine, _ turn: Turn) throws -> KeyMaterial {
        guard let imported: KeyPair else { return try engine.generate(kind, turn) }
        do {
            try imported.checkSoundness()
        } catch {
            guard error == .invalidKey else { throw error }
            throw KeystoreError.invalidParameter(
                parameter: "privateKey", reason: "has numbers that do not belong together, or more than two primes")
        }
        return try engine.adopt(imported, as: kind, turn)
    }
}

extension Array where Element: Hashable {
    fileprivate var withoutRepeats: [Element] {
        var seen: Set<Element> = []
        return filter { seen.insert($0).inserted }
    }
}
