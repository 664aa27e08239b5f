import KeystoreAPI

/// What counts as an event, and of which kind.
extension Audit {
    /// Each has an allowance and a ring of its own.
    enum Kind: String, Sendable {
        /// Locks, unlocks, and guesses at or changes of the passcode.
        case passcode
        case key
        /// A use of a gated key.
        case use
        /// A use for which the user was asked.
        case approval
        /// A secret was set or deleted. Apps do that often, and so must not push out what became of keys.
        case secret
        /// A secret or a kit was read.
        case read
        case refusal
    }

    /// An event's `operation`.
    enum Action: String, Sendable {
        case sign, seal, unseal, agree, decrypt, attest, restrict
        case create, `import`, delete, rename, setAttributes, setCertificates, renewLease, endorse, certify, purge,
            adopt,
            backup, reset
        case lock, unlock, setPasscode, recover, answerPrompt
        case getSecret, setSecret, deleteSecret
        case newCode, export, restore

        init(_ operation: Operation) {
            self =
                switch operation {
                case .sign: .sign
                case .seal: .seal
                case .unseal: .unseal
                case .agree: .agree
                case .decrypt: .decrypt
                case .attest: .attest
                case .restrict: .restrict
                case .getSecret: .getSecret
                }
        }

        /// Of a success.
        var kind: Kind {
            switch self {
            case .sign, .seal, .unseal, .agree, .decrypt: .use
            case .attest, .restrict, .create, .import, .delete, .rename, .setAttributes, .setCertificates, .renewLease,
                .endorse, .certify,
                .purge, .adopt,
                .backup, .reset, .restore:
                .key
            case .lock, .unlock, .setPasscode, .recover, .answerPrompt, .newCode: .passcode
            case .getSecret, .export: .read
            case .setSecret, .deleteSecret: .secret
            }
        }
    }

    /// What a call asks for: all of an event but its outcome.
    struct Subject: Sendable {
        let action: Action
        let alias: Alias?
        var newAlias: Alias?
        /// Whose log it goes into.
        var owner: Owner
        let caller: Caller

        init(_ action: Action, _ alias: Alias?, of owner: Owner, by caller: Caller) {
            self.action = action
            self.alias = alias
            self.owner = owner
            self.caller = caller
        }
    }

    /// Nil if a successful use is no event. Evidence, a restriction and reading a secret always are. Any other use is one
    /// if it opened the key, and either the key was given a policy or the caller is not its owner.
    /// `attempt` is nil if the key was not opened.
    static func kind(ofUse operation: Operation, of record: GatedRecord, by caller: Caller, after attempt: Attempt?)
        -> Kind?
    {
        switch operation {
        case .attest, .restrict: return .key
        case .getSecret: return attempt?.approvedBy == nil ? .read : .approval
        case .seal: if let key = try? record.key, sealsWithPublicKey(key.type), attempt == nil { return nil }
        case .sign, .unseal, .agree, .decrypt: break
        }
        let hasPolicy = !record.facts.hasDefaultPolicy && record.restrictions.all.contains(where: makesUsesEvents)
        guard hasPolicy || caller.owner != record.owner else { return nil }
        return switch attempt?.approvedBy {
        case nil: .use
        case .passcode, .fingerprint, .polkit, .presence: .approval
        }
    }

    /// Nil unless a gate or a credential said no.
    static func kind(ofFailure error: KeystoreError) -> Kind? {
        switch error {
        case .wrongPin, .wrongPasscode: .passcode
        case .permissionDenied, .wrongPurpose, .keyInvalidated, .keyNotValidNow, .keyUsedUp, .platformStateChanged,
            .leaseExpired, .leaseRejected, .deviceLocked, .pinRequired, .throttled, .authenticationRequired,
            .authenticationFailed, .passcodeBlocked, .wrongRecoveryCode, .credentialRejected, .unsealFailed,
            .secretDamaged, .kitDamaged:
            .refusal
        case .keyNotFound, .keyExists, .passcodeNotSet, .unsupported, .limitExceeded, .backendUnavailable,
            .promptNotFound, .attestationKeyNotCertified, .invalidParameter, .interfaceNotFound, .methodNotFound,
            .methodNotImplemented, .expectedMore, .unknown, .unreachable, .connectionLost, .malformedReply, .cancelled,
            .secretNotFound, .secretExists, .recoveryCodeNotSet:
            nil
        }
    }

    private static func makesUsesEvents(_ restriction: Restriction) -> Bool {
        switch restriction {
        case .accessibility(.always): false
        case .accessibility(.afterFirstUnlock), .accessibility(.whenUnlocked), .notBefore, .notAfter, .maxUses, .lease,
            .pcrs, .pinAttempts, .authentication:
            true
        }
    }

    private static func sealsWithPublicKey(_ type: KeyType) -> Bool {
        switch type {
        case .p256: true
        case .aes256, .p384, .rsa2048, .rsa3072, .rsa4096, .ed25519, .hmacSha256: false
        }
    }
}
