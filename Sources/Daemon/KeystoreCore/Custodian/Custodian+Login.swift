import KeystoreAPI

/// The passcode of a user who has said that it is their login password.
extension Custodian {
    /// Unlocks with a password that PAM has accepted, or follows a change of it.
    ///
    /// Nobody chose to make this guess, so it is made sparingly: not if there is nothing to gain, never as the last
    /// attempt, and after one mismatch not again until the user has unlocked by other means.
    ///
    /// A change of password, and a remote login of a user who has a screen, say nothing about who is at that screen.
    /// They open only the class `afterFirstUnlock`.
    package func offerLoginPassword(
        _ password: WeakSecret, changingTo new: WeakSecret?, isRemote: Bool, for request: Request
    ) throws {
        // A login does not wait for the answer, and a new password is set whether or not anyone does.
        var detached: Request = Request(from: request.caller, waitingOn: nil)
        detached.owner = request.owner
        var hasGuessed: Bool = false
        try audit.watch(
            new == nil ? "unlock" : "setPasscode", nil, for: detached, kind: hasGuessed ? .passcode : nil
        ) {
            let (user, epoch) = try userAndEpoch(of: detached)
            try accounts.check(user.uid) { try host.accounts.name(of: user.uid) }
            try withPasscode(of: user) {
                guard let passcode = try passcode(of: user),
                    passcode.login == .active, passcode.guardRecord.attemptsLeft > 1
                else {
                    throw KeystoreError.permissionDenied(reason: "this user's passcode does not follow their login now")
                }
                let change: PasscodeChange? = try new.map {
                    try PasscodeChange(to: $0, proof: .passcode(password), isLoginPassword: true)
                }
                let goal: LockState = isRemote && users.seats.hasScreen(user.uid) ? .locked : .unlocked
                guard change != nil || ![goal, .unlocked].contains(user.snapshot.lock) else { return }
                hasGuessed = true
                let secret: UserSecret = try prove(password, of: user, detached.turn, isLogin: true)
                if let change {
                    _ = try replacePasscode(of: user, holding: secret, change, for: detached)
                } else if goal == .unlocked {
                    try unlock(user, with: secret, asOf: epoch)
                } else {
                    user.adopt(secret)
                }
            }
        }
    }
}
