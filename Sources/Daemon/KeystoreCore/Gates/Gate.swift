import KeystoreAPI

/// What a caller wants to do with a key.
package enum Operation: String, Sendable, CaseIterable {
    case sign, seal, unseal, agree, attest

    /// Nil if a key of any purpose will do.
    var purpose: Purpose? {
        switch self {
        case .sign: .sign
        case .seal, .unseal: .seal
        case .agree: .agree
        case .attest: nil
        }
    }

    /// Whether it counts against `maxUses`.
    func spendsUse(of key: KeyFacts) -> Bool {
        switch self {
        case .sign, .unseal, .agree: true
        case .seal: key.publicKey == nil
        case .attest: false
        }
    }
}

/// The only place that decides who may do what. Every decision is a pure function of its arguments, and what it does
/// not understand it refuses.
enum Gate {
    /// All that a use depends on besides the key.
    struct Situation {
        /// Seconds since 1970.
        var time: Int
        /// Nil for an owner without a user.
        var lock: LockState?
        var hasLiveLease: Bool = false
        var hasProvedPin: Bool = false
        /// The user approved this call, or an approval for this caller and key still lasts.
        var isApproved: Bool = false
        /// False after too many wrong fingers in a row.
        var hasFingersLeft: Bool = true
    }

    /// What stands between a call and its key.
    enum Step: Equatable {
        case unlock
        case provePin
        case approve(by: [AuthenticationMethod])
        case proceed
    }

    /// The first gate. It comes before the key is looked up, so that a refusal tells nothing of other owners' aliases.
    static func checkUse(_ operation: Operation, by caller: Caller, of owner: Owner) throws(KeystoreError) {
        guard caller.owner == owner || (caller.isRoot && operation == .sign) else {
            throw .permissionDenied(reason: "only its owner can use a key, and only root can sign for another")
        }
    }

    /// Whether the key is for this, and works at all.
    static func checkFitness(of key: KeyRecord, for operation: Operation) throws(KeystoreError) {
        guard key.facts.purpose == operation.purpose ?? key.facts.purpose else { throw .wrongPurpose(alias: key.alias) }
        guard operation != .attest || key.facts.origin == .generated else {
            throw .unsupported(what: "evidence for an imported key")
        }
        try checkValidity(of: key)
    }

    static func checkValidity(of key: KeyRecord) throws(KeystoreError) {
        if let reason = key.facts.invalidation { throw .keyInvalidated(alias: key.alias, reason: reason) }
    }

    /// Refuses to seal what the key's own limits would never let it unseal.
    static func checkCanUnsealLater(with key: KeyRecord, at time: Int) throws(KeystoreError) {
        guard time <= key.facts.policy.notAfter ?? .max else { throw .keyNotValidNow(alias: key.alias) }
        guard key.facts.usesLeft ?? .max > (Operation.seal.spendsUse(of: key.facts) ? 1 : 0) else {
            throw .keyUsedUp(alias: key.alias)
        }
        guard key.facts.pin?.attemptsLeft != 0 else {
            throw .keyInvalidated(alias: key.alias, reason: .pinAttemptsSpent)
        }
    }

    /// The gates in order. Those that nobody can open come first, so that nobody is prompted for a call that must fail.
    static func nextStep(to operation: Operation, with key: KeyRecord, in situation: Situation) throws(KeystoreError)
        -> Step
    {
        let policy: Policy = key.facts.policy
        try checkFitness(of: key, for: operation)
        guard policy.notBefore ?? .min <= situation.time, situation.time <= policy.notAfter ?? .max else {
            throw .keyNotValidNow(alias: key.alias)
        }
        guard key.facts.usesLeft != 0 else { throw .keyUsedUp(alias: key.alias) }
        guard policy.lease == nil || situation.hasLiveLease else { throw .leaseExpired(alias: key.alias) }
        guard situation.lock != nil || !policy.needsUser else {
            throw .unsupported(what: "this gate for an owner without a user")
        }
        switch (policy.accessibility, situation.lock) {
        case (.always, _), (.afterFirstUnlock, .locked), (.afterFirstUnlock, .unlocked), (.whenUnlocked, .unlocked):
            break
        case (.afterFirstUnlock, _), (.whenUnlocked, _): return .unlock
        default: throw .unsupported(what: "the accessibility \(policy.accessibility)")
        }
        // Behind a lock a touch is meant for the lock screen, and nobody can see what it would approve.
        let takesFinger = situation.lock == .unlocked && situation.hasFingersLeft
        let methods = key.facts.methods.filter { $0 != .fingerprint || takesFinger }
        let needsApproval = policy.authentication != nil && !situation.isApproved
        if needsApproval, methods.isEmpty {
            guard situation.lock == .unlocked else { return .unlock }
            throw .authenticationRequired(methods: key.facts.methods)
        }
        if policy.pinAttempts != nil, !situation.hasProvedPin { return .provePin }
        return needsApproval ? .approve(by: methods) : .proceed
    }
}

extension Policy {
    var needsUser: Bool { accessibility != .always || authentication != nil }
}
