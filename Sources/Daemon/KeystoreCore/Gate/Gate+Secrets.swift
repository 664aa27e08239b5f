import KeystoreAPI

/// Which named secrets may be made, and changed.
extension Gate {
    /// Only a key can have the other restrictions.
    static func checkFitForSecret(_ restrictions: Restrictions) throws(KeystoreError) {
        for restriction in restrictions.all {
            switch restriction {
            case .accessibility, .authentication: break
            case .notBefore, .notAfter, .maxUses, .lease, .pcrs, .pinAttempts:
                throw .invalidParameter(parameter: "policy.\(restriction.name.rawValue)", reason: "is only for keys")
            }
        }
    }

    /// A change never prompts, so only the lock stands before it. `lock` is nil for an owner without a user.
    static func checkChange(of record: GatedRecord, by request: SetSecretRequest, while lock: LockState?)
        throws(KeystoreError)
    {
        try checkValidity(of: record)
        let asked = request.restrictions.map { withDefaults($0, for: record.owner).policy }
        try require(
            asked?.isEquivalent(to: record.restrictions.policy) ?? true, "policy",
            "differs from the secret's, which is fixed; delete the secret to give it another")
        let isRecoverable = record.isRecoverable
        try require(
            request.recoverable ?? isRecoverable == isRecoverable, "recoverable", "is fixed for a secret's life")
        guard isOpen(record.restrictions.accessClass, while: lock ?? .neverUnlocked) else { throw .deviceLocked }
    }
}
