import KeystoreAPI
import PolicyFiles

/// Who may manage keys and users, and which keys may be made.
extension Gate {
    /// Making, listing and deleting keys.
    static func checkManagement(by caller: Caller, of owner: Owner) throws(KeystoreError) {
        guard caller.owner == owner || caller.owner == owner.account || caller.isRoot else {
            throw .permissionDenied(reason: "only root can manage another owner's keys")
        }
    }

    static func checkRoot(_ caller: Caller, to action: String) throws(KeystoreError) {
        guard caller.isRoot else { throw .permissionDenied(reason: "only root can \(action)") }
    }

    static func checkBackup(by caller: Caller, daemonUID: UInt32) throws(KeystoreError) {
        if caller.owner != .user(daemonUID) { try checkRoot(caller, to: "back up the store") }
    }

    /// The endorsement key identifies the machine for good, so only an ordinary process gets it unless policy says so.
    static func checkAttestation(by caller: Caller, of owner: Owner, under requirements: Requirements)
        throws(KeystoreError)
    {
        try checkUse(.attest, by: caller, of: owner)
        guard requirements.allowsAttestation ?? (owner == owner.uid.map(Owner.user)) else {
            throw .permissionDenied(reason: "\(owner) may attest keys only with AllowAttestation=yes in the policy")
        }
    }

    /// The uid whose lock, passcode, prompts and events a call is about. An app may only look at its own user's lock.
    static func user(_ owner: Owner, for caller: Caller, onlyLooking: Bool = false) throws(KeystoreError) -> UInt32 {
        guard let own = caller.owner.uid, let uid = owner.uid else {
            throw .unsupported(what: "a lock or a passcode for a system service, which has no user")
        }
        guard uid == own || caller.isRoot else { throw .permissionDenied(reason: "only root can name another user") }
        guard caller.owner == .user(own) || onlyLooking else {
            throw .permissionDenied(reason: "an app can only see whether its user is locked")
        }
        return uid
    }

    /// Whether this owner can have such a key, and whether the administrator's policy lets them.
    static func checkCreation(
        of policy: Policy, at level: SecurityLevel, for owner: Owner, under requirements: Requirements
    ) throws(KeystoreError) {
        let methods: [AuthenticationMethod] = policy.authentication?.methods ?? []
        guard policy.pcrs == nil || level == .tpm else {
            throw .unsupported(what: "pcrs for a key that is not in the TPM")
        }
        guard owner.uid != nil || !policy.needsUser else {
            throw .unsupported(what: "accessibility or authentication for a system service, which has no user")
        }
        guard owner.uid != 0 || !methods.contains(.polkit) else {
            throw .unsupported(what: "polkit for root, whom it approves without asking")
        }

        func refusal(_ what: String) -> KeystoreError {
            .permissionDenied(reason: "this machine's policy requires \(what)")
        }
        guard requirements.securityLevel != .tpm || level == .tpm else { throw refusal("keys at the level tpm") }
        // The cases are declared from the weakest to the strictest.
        if let least = requirements.accessibility,
            !Accessibility.allCases.drop(while: { $0 != least }).contains(policy.accessibility)
        {
            throw refusal("the accessibility \(least), or a stricter one")
        }
        if let allowed = requirements.authentication, !allowed.isEmpty,
            methods.isEmpty || !methods.allSatisfy(allowed.contains)
        {
            throw refusal("authentication, by nothing but \(allowed.map(\.rawValue).joined(separator: " or "))")
        }
    }
}
