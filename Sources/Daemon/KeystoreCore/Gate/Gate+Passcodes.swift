import KeystoreAPI

/// When a passcode or a PIN may be guessed or replaced, and what a right one opens.
extension Gate {
    /// What a password that PAM has accepted is used for.
    enum LoginStep {
        case changePasscode(to: NewPasscode)
        case unlock
        /// Only the class `afterFirstUnlock`.
        case openFirstClass
    }

    struct Login {
        var newPassword: WeakSecret?
        var isRemote: Bool = false
        /// The user is logged in on a seat or at a remote desktop.
        var hasScreen: Bool = false
        var lock: LockState
    }

    /// False if the guard's attempts are spent.
    static func mayGuess(against record: GuardRecord, retrySeconds: Int?) throws(KeystoreError) -> Bool {
        guard record.attemptsLeft > 0 else { return false }
        if let retrySeconds { throw .throttled(retrySeconds: retrySeconds) }
        return true
    }

    /// Whether the daemon may count for a new guard, now that the TPM has none to give. If the TPM counts for the guard
    /// that it replaces, it may not, unless that guard is worthless or the administrator has turned TPM guards off.
    static func checkDaemonMayCount(
        because lack: KeystoreError, budget: Int, areTPMGuardsWorthless: Bool,
        replacesTPMGuard: @autoclosure () throws -> Bool
    ) throws {
        guard budget > 0, !areTPMGuardsWorthless, try replacesTPMGuard() else { return }
        throw KeystoreError.unsupported(
            what: "a change that would move the count of wrong guesses out of the TPM. \(lack) "
                + "Delete a key with a PIN, or have an administrator raise MaxTPMGuards= or set it to 0")
    }

    static func checkUnlock(isPasscodeGiven: Bool, hasPasscode: Bool) throws(KeystoreError) {
        try require(isPasscodeGiven || !hasPasscode, "passcode", "is needed, since this user has one")
    }

    /// Any of the user's processes can make the login manager say "unlocked", so its word does not replace a passcode.
    static func screenUnlocks(_ user: User.Snapshot) -> Bool { !user.hasPasscode && user.lock != .unlocked }

    /// The passcode that is to be set. Only someone who gives the present one can keep the recovery code.
    static func newPasscode(for request: SetPasscodeRequest, wantsReply: Bool) throws(KeystoreError) -> NewPasscode {
        var new = request.new
        switch request.proof {
        case .passcode: break
        case .recoveryCode, nil: new.renewsRecoveryCode = true
        }
        if new.renewsRecoveryCode { try checkCodeIsReceived(wantsReply: wantsReply) }
        return new
    }

    static func checkCodeIsReceived(wantsReply: Bool) throws(KeystoreError) {
        try require(wantsReply, "oneway", "would lose the new recovery code")
    }

    /// A first passcode needs no proof, and every later one does.
    static func checkPasscodeChange(isProofGiven: Bool, hasPasscode: Bool) throws(KeystoreError) {
        try require(isProofGiven || !hasPasscode, "current", "or recoveryCode is needed, since a passcode is set")
        guard hasPasscode || !isProofGiven else { throw .passcodeNotSet }
    }

    /// Nil if a right password would change nothing.
    ///
    /// Nobody chose to make this guess, so it is made sparingly: not if there is nothing to gain, never as the last
    /// attempt, and after one mismatch not again until the user has unlocked by other means.
    ///
    /// A change of password, and a remote login of a user who has a screen, say nothing about who is at that screen. So
    /// they do not unlock.
    static func step(for login: Login, of passcode: UserRecord.Passcode?) throws(KeystoreError) -> LoginStep? {
        guard let passcode, passcode.login == .active, passcode.guardRecord.attemptsLeft > 1 else {
            throw .permissionDenied(reason: "this user's passcode does not follow their login now")
        }
        if let password = login.newPassword {
            return .changePasscode(
                to: try NewPasscode(password, renewsRecoveryCode: false, requireTPMGuard: false, isLoginPassword: true))
        }
        let isElsewhere = login.isRemote && login.hasScreen
        return switch login.lock {
        case .unlocked: nil
        case .locked: isElsewhere ? nil : .unlock
        case .neverUnlocked: isElsewhere ? .openFirstClass : .unlock
        }
    }
}
