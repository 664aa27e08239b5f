import KeystoreAPI
import KeystorePolicyFiles
import KeystoreTPMStructures

/// Which keys may be made.
extension Gate {
    /// What a user has for approving uses. Only what a new key's methods need is looked up.
    struct Enrollment {
        var hasPasscode: Bool = false
        /// Nil if they cannot be read.
        var prints: [UInt8]?
        /// Why polkit could never ask this user.
        var polkitObstacle: String?
    }

    /// The purpose of a new key: the one that was `named`, or else its type's first.
    static func purpose(of type: KeyType, named: KeyPurpose?) throws(KeystoreError) -> KeyPurpose {
        let allowed: [KeyPurpose] =
            switch type {
            case .p256: [.sign, .seal, .agree]
            case .rsa2048, .rsa3072, .rsa4096: [.sign, .decrypt]
            case .p384, .ed25519, .hmacSha256: [.sign]
            case .aes256: [.seal]
            }
        guard let purpose = allowed.first(where: { named == nil || $0 == named }) else {
            throw .invalidParameter(
                parameter: "purpose", reason: "must be \(allowed.map(\.rawValue).joined(separator: " or ")) for \(type)"
            )
        }
        return purpose
    }

    /// Adds an accessibility if none is named. A service has no user who could unlock its keys.
    static func withDefaults(_ restrictions: Restrictions, for owner: Owner) -> Restrictions {
        Restrictions(restrictions.all + [.accessibility(owner.uid == nil ? .always : .afterFirstUnlock)])
    }

    /// Whether this owner can have such a key at this level.
    static func checkCreation(of restrictions: Restrictions, at level: KeyLevel, for owner: Owner) throws(KeystoreError)
    {
        for restriction in restrictions.all {
            guard owner.uid != nil || !needsUser(restriction) else {
                throw .unsupported(what: "accessibility or authentication for a system service, which has no user")
            }
            switch restriction {
            case .pcrs: guard isInTPM(level) else { throw .unsupported(what: "pcrs for a key that is not in the TPM") }
            case .authentication(let methods, _):
                for method in methods {
                    switch method {
                    case .polkit:
                        guard owner.uid != 0 else {
                            throw .unsupported(what: "polkit for root, whom it approves without asking")
                        }
                    case .passcode, .fingerprint, .presence: break
                    }
                }
            case .notBefore, .notAfter, .maxUses, .lease, .accessibility, .pinAttempts: break
            }
        }
    }

    /// Whether the administrator's policy allows such a key. A word that the core does not know allows the least.
    static func checkRequirements(_ requirements: Requirements, of restrictions: Restrictions, at level: KeyLevel)
        throws(KeystoreError)
    {
        func refusal(_ what: String) -> KeystoreError {
            .permissionDenied(reason: "this machine's policy requires \(what)")
        }
        if requiresTPM(requirements), !isInTPM(level) { throw refusal("keys at the level tpm, and secrets on a TPM") }
        if let named = requirements.accessibility {
            let least = AccessClass(rawValue: named.rawValue) ?? .whenUnlocked
            guard isAsStrict(restrictions.accessClass, as: least) else {
                throw refusal("the accessibility \(named), or a stricter one")
            }
        }
        if let allowed = requirements.authentication, !allowed.isEmpty,
            restrictions.methods.isEmpty || !Set(restrictions.methods.map(\.term)).isSubset(of: allowed)
        {
            throw refusal("authentication, by nothing but \(allowed.map(\.rawValue).joined(separator: " or "))")
        }
    }

    static func requiresTPM(_ requirements: Requirements) -> Bool {
        requirements.securityLevel.map { isInTPM(KeyLevel(rawValue: $0.rawValue) ?? .tpm) } ?? false
    }

    /// Whether the user could ever approve a use by these methods.
    static func checkEnrollment(_ user: Enrollment, for methods: [Method]) throws(KeystoreError) {
        for method in Method.allCases where methods.contains(method) {
            switch method {
            case .presence: break
            case .passcode: guard user.hasPasscode else { throw .passcodeNotSet }
            case .fingerprint:
                guard let prints = user.prints else {
                    throw .unsupported(
                        what: "fingerprints, which cannot be read; check that fprintd is installed and "
                            + "keystored-prints.socket is started")
                }
                guard !prints.isEmpty else {
                    throw .unsupported(
                        what: "fingerprints for a user who has none; enrol one with fprintd-enroll first")
                }
            case .polkit:
                if methods.count == 1, let obstacle = user.polkitObstacle {
                    throw .unsupported(what: "a key that only polkit can approve, since \(obstacle)")
                }
            }
        }
    }

    static func checkWorthBinding(to pcrs: PCRSelection, whoseValuesAre values: [[UInt8]]) throws(KeystoreError) {
        guard pcrs.identifiesSystem(by: values) else {
            throw .unsupported(
                what: "a key that is bound only to PCRs which anyone can reset (16 and 23), or into which nothing was "
                    + "measured; add one that the firmware extends, such as 7 (`tpm2_pcrread sha256` shows them)")
        }
    }

    static func isInTPM(_ level: KeyLevel) -> Bool {
        switch level {
        case .tpm: true
        case .software: false
        }
    }
}
