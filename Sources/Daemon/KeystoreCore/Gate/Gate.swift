import KeystoreAPI

/// The only place that decides who may do what. Every decision is a pure function of its arguments.
///
/// This file decides a use of a record. An argument that is slow to learn is an autoclosure, which is read only if it
/// matters.
enum Gate {
    /// All that a use depends on besides the record.
    struct Situation {
        /// Seconds since 1970.
        var time: Int
        /// Nil for an owner without a user.
        var lock: LockState?
        var hasLiveLease: Bool = false
        var hasProvedPin: Bool = false
        /// The user approved this call, or an approval for this caller and record still lasts.
        var isApproved: Bool = false
        /// False after too many wrong fingers in a row.
        var hasFingersLeft: Bool = true
    }

    /// What a call must do next on its way to the record.
    enum Step {
        case unlock
        case provePin
        case approve(by: [Method])
        case proceed(Permit)
    }

    /// Refusals come before any step, so that nobody is prompted for a call that must fail.
    static func nextStep(to operation: Operation, with record: GatedRecord, in situation: Situation)
        throws(KeystoreError) -> Step
    {
        try checkFitness(of: record, for: operation)
        var alias: String { record.alias.description }
        var permit = Permit(for: record)
        var needsUnlock = false
        var needsPin = false
        var approval: [Method]?
        for restriction in record.restrictions.all {
            guard situation.lock != nil || !needsUser(restriction) else {
                throw .unsupported(what: "this gate for an owner without a user")
            }
            switch restriction {
            case .notBefore(let time): guard situation.time >= time else { throw .keyNotValidNow(alias: alias) }
            case .notAfter(let time): guard situation.time <= time else { throw .keyNotValidNow(alias: alias) }
            case .maxUses(let count):
                guard record.facts.uses < count else { throw .keyUsedUp(alias: alias) }
                permit.spendsUse = try spendsUse(operation, of: record.key.type)
            case .lease: guard situation.hasLiveLease else { throw .leaseExpired(alias: alias) }
            // The TPM checks these as it operates.
            case .pcrs: break
            case .accessibility(let access):
                if !isOpen(access, while: situation.lock ?? .neverUnlocked) { needsUnlock = true }
                if !isOpen(access, while: .locked) { permit.endsAtLock = true }
            case .pinAttempts:
                if !situation.hasProvedPin { needsPin = true }
                permit.staysOpen = false
            case .authentication:
                permit.staysOpen = false
                permit.endsAtLock = true
                permit.approvalSeconds = approvalSeconds(of: record, for: operation)
                guard !situation.isApproved else { continue }
                approval = try offeredMethods(of: record, in: situation)
                if approval == nil { needsUnlock = true }
            }
        }
        if needsUnlock { return .unlock }
        if needsPin { return .provePin }
        return approval.map(Step.approve) ?? .proceed(permit)
    }

    /// Whether the use needs nothing of a person or the TPM, and counts nothing. The order of such uses cannot matter.
    static func isImmediate(_ step: Step, with key: KeyFacts) -> Bool {
        switch step {
        case .unlock, .provePin, .approve: false
        case .proceed(let permit): !permit.spendsUse && !isInTPM(key.level)
        }
    }

    /// Whether the record is for this, and works at all.
    static func checkFitness(of record: GatedRecord, for operation: Operation) throws(KeystoreError) {
        switch record.facts.content {
        case .key(let key):
            guard serves(key.purpose, operation) else { throw .wrongPurpose(alias: record.alias.description) }
            switch operation {
            case .attest:
                guard !key.isRecoverable else { throw .unsupported(what: "evidence for a recoverable key") }
                guard !key.origin.isImport else { throw .unsupported(what: "evidence for an imported key") }
            case .sign, .seal, .unseal, .agree, .decrypt, .restrict, .getSecret: break
            }
        case .secret:
            switch operation {
            case .getSecret: break
            case .sign, .seal, .unseal, .agree, .decrypt, .attest, .restrict:
                throw .wrongPurpose(alias: record.alias.description)
            }
        }
        try checkValidity(of: record)
    }

    static func checkValidity(of record: GatedRecord) throws(KeystoreError) {
        if let reason = record.facts.invalidation { throw record.invalidated(reason) }
    }

    /// A caller who gives a PIN believes that the record has one, and must not be left in that belief.
    static func checkPin(isGiven: Bool, for record: GatedRecord) throws(KeystoreError) {
        guard !isGiven || record.facts.pin != nil else {
            throw .invalidParameter(parameter: "pin", reason: "was given for a key that has none")
        }
    }

    /// Asked under the store's lock before a use is counted, so that parallel calls cannot share the last one.
    static func checkSpending(on operation: Operation, with record: GatedRecord, in situation: Situation)
        throws(KeystoreError)
    {
        _ = try nextStep(to: operation, with: record, in: situation)
        switch operation {
        case .seal: try checkCanUnsealLater(with: record, at: situation.time)
        case .sign, .unseal, .agree, .decrypt, .attest, .restrict, .getSecret: break
        }
    }

    /// Whether a use that was counted is given back after it failed. A ciphertext that does not open is an answer
    /// that the key gave.
    static func refundsUse(after error: KeystoreError) -> Bool { error != .unsealFailed }

    static func operations(for purpose: KeyPurpose) -> [Operation] { Operation.allCases.filter { serves(purpose, $0) } }

    /// Nil unless the record's policy involves a user.
    static func user(of record: GatedRecord) -> UInt32? {
        record.restrictions.all.contains(where: needsUser) ? record.owner.uid : nil
    }

    /// Whether the lock state or the approval of a user has a part in the restriction.
    static func needsUser(_ restriction: Restriction) -> Bool {
        switch restriction {
        case .accessibility(let access): !isOpen(access, while: .neverUnlocked)
        case .authentication: true
        case .notBefore, .notAfter, .maxUses, .lease, .pcrs, .pinAttempts: false
        }
    }

    static func isOpen(_ access: AccessClass, while lock: LockState) -> Bool {
        switch (access, lock) {
        case (.always, _), (.afterFirstUnlock, .locked), (.afterFirstUnlock, .unlocked), (.whenUnlocked, .unlocked):
            true
        case (.afterFirstUnlock, .neverUnlocked), (.whenUnlocked, .neverUnlocked), (.whenUnlocked, .locked): false
        }
    }

    /// Whether the operation counts against `maxUses`.
    static func spendsUse(_ operation: Operation, of type: KeyType) -> Bool {
        switch operation {
        case .sign, .unseal, .agree, .decrypt, .getSecret: true
        case .seal: !hasPublicKey(type)
        case .attest, .restrict: false
        }
    }

    /// How long an approval lasts. A restriction cannot be undone, so it neither takes a lasting approval nor leaves one.
    static func approvalSeconds(of record: GatedRecord, for operation: Operation) -> Int {
        switch operation {
        case .sign, .seal, .unseal, .agree, .decrypt, .attest, .getSecret: record.restrictions.validSeconds
        case .restrict: 0
        }
    }

    /// Whether the operation moves `lastUsed`.
    static func isUse(_ operation: Operation) -> Bool {
        switch operation {
        case .sign, .seal, .unseal, .agree, .decrypt: true
        case .attest, .restrict, .getSecret: false
        }
    }

    static func hasPublicKey(_ type: KeyType) -> Bool {
        switch type {
        case .p256, .p384, .rsa2048, .rsa3072, .rsa4096, .ed25519: true
        case .aes256, .hmacSha256: false
        }
    }

    private static func serves(_ purpose: KeyPurpose, _ operation: Operation) -> Bool {
        switch (operation, purpose) {
        case (.sign, .sign), (.seal, .seal), (.unseal, .seal), (.agree, .agree), (.decrypt, .decrypt): true
        case (.attest, _), (.restrict, _): true
        case (.sign, _), (.seal, _), (.unseal, _), (.agree, _), (.decrypt, _), (.getSecret, _): false
        }
    }
}

/// The gate's leave to open one record, and the terms of that use.
///
/// Only `Gate.nextStep` can make one, and `Unwrapper`, the engines and the cache each ask for it.
package struct Permit: Sendable {
    let record: RecordID
    /// Of the policy that the call has passed.
    let revision: Int
    fileprivate(set) var spendsUse: Bool = false
    /// Whether the open key may be kept for later calls. One that asks for anything at each use may not.
    fileprivate(set) var staysOpen: Bool = true
    /// Whether a lock ends the use while it is under way.
    fileprivate(set) var endsAtLock: Bool = false
    /// How long an approval that this call obtained serves later ones.
    fileprivate(set) var approvalSeconds: Int = 0

    fileprivate init(for record: GatedRecord) {
        self.record = record.id
        self.revision = record.revision
    }
}
