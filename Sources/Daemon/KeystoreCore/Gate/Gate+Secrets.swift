import KeystoreAPI
import PolicyFiles

/// Which named secrets may be made, and changed.
extension Gate {
    /// Whether a new secret is recoverable. A copy would escape polkit, and the TPM that an administrator requires.
    static func isRecoverable(_ restrictions: Restrictions, asked: Bool?, under requirements: Requirements)
        throws(KeystoreError) -> Bool
    {
        let obstacle: KeystoreError
        if requiresTPM(requirements) {
            obstacle = .permissionDenied(reason: "this machine's policy requires the TPM, so nothing is recoverable")
        } else if !restrictions.all.allSatisfy(holdsForCopy) {
            obstacle = .invalidParameter(parameter: "recoverable", reason: "cannot go with this policy")
        } else {
            return asked ?? true
        }
        if asked == true { throw obstacle }
        return false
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
        let isRecoverable = try record.secret.isRecoverable
        try require(
            request.recoverable ?? isRecoverable == isRecoverable, "recoverable", "is fixed for a secret's life")
        guard isOpen(record.restrictions.accessClass, while: lock ?? .neverUnlocked) else { throw .deviceLocked }
    }

    private static func holdsForCopy(_ restriction: Restriction) -> Bool {
        switch restriction {
        case .accessibility, .notBefore, .notAfter: true
        case .pinAttempts, .pcrs, .lease, .maxUses: false
        case .authentication(let methods, _):
            methods.allSatisfy { method in
                switch method {
                case .passcode, .fingerprint, .presence: true
                case .polkit: false
                }
            }
        }
    }
}
