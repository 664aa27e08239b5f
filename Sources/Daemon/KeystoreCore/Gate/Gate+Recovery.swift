import KeystoreAPI
import KeystorePolicyFiles

/// Which records may have a copy, and who may make, export and restore copies.
extension Gate {
    /// A copy is one more way to a record, so an app or a service has no part in it. Root acts only for itself.
    static func recoveringUser(_ caller: Caller) throws(KeystoreError) -> UInt32 {
        guard case .user(let uid) = caller.owner else {
            throw .permissionDenied(reason: "an app or a service cannot make a recovery code, export or restore")
        }
        return uid
    }

    /// The level of a new key. Nil leaves it to the store. The level `tpm` means that no copy exists.
    static func level(of key: NewKey, under requirements: Requirements) throws(KeystoreError) -> KeyLevel? {
        guard key.isRecoverable else { return key.level }
        try checkMayHaveCopy(key.restrictions, under: requirements)
        try require(!isInTPM(key.level ?? .software), "recoverable", "cannot go with the level tpm, which has no copy")
        return .software
    }

    /// A new secret is recoverable if it may be, unless its maker says otherwise.
    static func isSecretRecoverable(_ restrictions: Restrictions, asked: Bool?, under requirements: Requirements)
        throws(KeystoreError) -> Bool
    {
        guard let asked else { return (try? checkMayHaveCopy(restrictions, under: requirements)) != nil }
        if asked { try checkMayHaveCopy(restrictions, under: requirements) }
        return asked
    }

    static func checkMayHaveCopy(_ restrictions: Restrictions, under requirements: Requirements) throws(KeystoreError) {
        guard !requiresTPM(requirements) else {
            throw .permissionDenied(reason: "this machine's policy requires the TPM, so nothing is recoverable")
        }
        try checkHoldForCopy(restrictions, as: "recoverable")
    }

    /// A copy would escape whatever this machine counts or measures, and an administrator's polkit rules.
    static func checkHoldForCopy(_ restrictions: Restrictions, as parameter: String) throws(KeystoreError) {
        for restriction in restrictions.all {
            let escaped: String? =
                switch restriction {
                case .accessibility, .notBefore, .notAfter: nil
                case .pinAttempts: "a PIN"
                case .pcrs: "PCRs"
                case .lease: "a lease"
                case .maxUses: "a limit on uses"
                case .authentication(let methods, _): methods.allSatisfy(holdsForCopy) ? nil : "the method polkit"
                }
            guard let escaped else { continue }
            throw .invalidParameter(
                parameter: parameter, reason: "is refused, since a recoverable record's copy would escape \(escaped)")
        }
    }

    /// Records that a passcode encrypted must not come back without one.
    static func checkRestore(of kit: KitHead, userHasPasscode: Bool) throws(KeystoreError) {
        guard userHasPasscode || !kit.hasPasscode else { throw .passcodeNotSet }
    }

    /// Whose a restored record becomes.
    static func heir(of owner: Owner, restoredBy uid: UInt32) -> Owner {
        switch owner {
        case .user: .user(uid)
        case .app(_, let id): .app(uid, id: id)
        case .unit: owner
        }
    }

    static func checkRestore(for owner: Owner, by caller: Caller) throws(KeystoreError) {
        if owner.uid == nil { try checkRoot(caller, to: "restore a service's keys and secrets") }
    }

    /// Whether such a record could be made here now. Returns the digest of the prints that it is to have.
    static func checkRestoring(
        _ record: GatedRecord, under requirements: Requirements, enrollment: Enrollment
    ) throws(KeystoreError) -> [UInt8]? {
        try checkMayHaveCopy(record.restrictions, under: requirements)
        try checkCreation(of: record.restrictions, at: .software, for: record.owner)
        try checkRequirements(requirements, of: record.restrictions, at: .software)
        // A finger that has been lost never returns.
        let lost = lostMethods(of: record, given: .unknown)
        let methods = record.restrictions.methods.filter { !lost.contains($0) }
        try checkEnrollment(enrollment, for: methods)
        return methods.contains { rules(of: $0).takesFinger } ? enrollment.prints : nil
    }

    /// Whether `present` is what a restore of `copy` would bring.
    static func isSame(_ present: GatedRecord, as copy: GatedRecord) -> Bool {
        switch (present.facts.content, copy.facts.content) {
        case (.key(let one), .key(let other)): one.id == other.id
        case (.secret(let one), .secret(let other)):
            present.facts.created == copy.facts.created && one.modified == other.modified
        case (.key, .secret), (.secret, .key): false
        }
    }

    private static func holdsForCopy(_ method: Method) -> Bool {
        switch method {
        case .passcode, .fingerprint, .presence: true
        case .polkit: false
        }
    }
}
