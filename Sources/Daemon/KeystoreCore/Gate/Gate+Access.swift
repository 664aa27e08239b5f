import KeystoreAPI
import KeystoreJSON
import KeystorePolicyFiles

/// Who may act for whom. These come before anything is looked up, so that a refusal tells nothing of other owners.
extension Gate {
    static func checkUse(
        _ operation: Operation, by caller: Caller, of owner: Owner, under requirements: @autoclosure () -> Requirements
    ) throws(KeystoreError) {
        let isOpenToRoot =
            switch operation {
            case .sign, .seal: true
            case .unseal, .agree, .decrypt, .attest, .restrict: false
            // That is how systemd gets a service's credentials.
            case .getSecret: owner.uid == nil
            }
        guard caller.owner == owner || caller.isRoot && isOpenToRoot else {
            switch RecordKind(usedBy: operation) {
            case .key:
                throw .permissionDenied(
                    reason: "only its owner can use a key, and only root can sign or seal for another")
            case .secret:
                throw .permissionDenied(reason: "only its owner can read a secret, and only root a service's")
            }
        }
        switch operation {
        case .attest: try checkAttestation(by: owner, under: requirements())
        case .sign, .seal, .unseal, .agree, .decrypt, .restrict, .getSecret: break
        }
    }

    /// The endorsement key identifies the machine for good, so only an ordinary process gets it unless policy says so.
    static func checkAttestation(by owner: Owner, under requirements: Requirements) throws(KeystoreError) {
        guard requirements.allowsAttestation ?? (owner == owner.uid.map(Owner.user)) else {
            throw .permissionDenied(reason: "\(owner) may attest keys only with AllowAttestation=yes in the policy")
        }
    }

    /// Making, listing and deleting keys and secrets, and renewing leases.
    static func checkManagement(by caller: Caller, of owner: Owner) throws(KeystoreError) {
        guard caller.owner == owner || caller.owner == owner.account || caller.isRoot else {
            throw .permissionDenied(reason: "only root can manage another owner's keys and secrets")
        }
    }

    static func checkRoot(_ caller: Caller, to action: String) throws(KeystoreError) {
        guard caller.isRoot else { throw .permissionDenied(reason: "only root can \(action)") }
    }

    static func checkBackup(by caller: Caller, daemonUID: UInt32) throws(KeystoreError) {
        if caller.owner != .user(daemonUID) { try checkRoot(caller, to: "back up the store") }
    }

    /// A daemon that is not using the TPM touches it only for those who could have it use one.
    static func checkExamination(by caller: Caller, isUsingTPM: Bool, daemonUID: UInt32) throws(KeystoreError) {
        if caller.owner == .user(daemonUID) { return }
        guard isUsingTPM else { return try checkRoot(caller, to: "examine a TPM that is not in use") }
        let isOrdinaryProcess = caller.owner == caller.owner.uid.map(Owner.user)
        if !isOrdinaryProcess { try checkRoot(caller, to: "examine the TPM from an app or a service") }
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

    /// Refuses a uid whose `present` account is not the `recorded` one that its keys belong to. A uid without an account
    /// passes, since its directory may only be out of reach. Root and the daemon's own user can read the store anyway.
    static func checkAccount(
        of uid: UInt32, recorded: String?, present: @autoclosure () throws -> String?, daemonUID: UInt32
    ) throws {
        guard uid != 0, let recorded, let present = try present(), !present.isIdentical(to: recorded),
            uid != daemonUID
        else { return }
        throw KeystoreError.permissionDenied(
            reason:
                "the keys of uid \(uid) may belong to an earlier account. As root, run `keystorectl adopt uid:\(uid)` "
                + "if they are this person's, or `keystorectl purge uid:\(uid)` to destroy them")
    }
}
