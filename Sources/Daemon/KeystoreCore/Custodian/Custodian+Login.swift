import KeystoreAPI

/// The passcode of a user who has said that it is their login password.
extension Custodian {
    /// Unlocks with a password that PAM has accepted, or follows a change of it.
    ///
    /// Nobody chose to make this guess, so it is made sparingly: not if there is nothing to gain, never as the last
    /// attempt, and after one mismatch not again until the user has unlocked by other means.
    package func offerLoginPassword(_ password: WeakSecret, changingTo new: WeakSecret?, for request: Request) throws {
        // A login does not wait for the answer, and a new password is set whether or not anyone does.
        var detached: Request = Request(from: request.caller, waitingOn: nil)
        detached.owner = request.owner
        var hasGuessed: Bool = false
        try audit.watch(
            new == nil ? "unlock" : "setPasscode", nil, for: detached, kind: hasGuessed ? .passcode : nil
        ) {
            let user: User = try user(of: detached)
            let before: User.Snapshot = user.snapshot
            try withPasscode(of: user) {
                guard let passcode = try passcode(of: user),
                    passcode.login == .active, passcode.guardRecord.attemptsLeft > 1
                else {
                    throw KeystoreError.permissionDenied(reason: "this user's passcode does not follow their login now")
                }
                // Nobody is there to accept a weaker guard.
                let change: PasscodeChange? = try new.map {
                    try PasscodeChange(
                        to: $0, proof: .passcode(password), requireTPMGuard: passcode.guardRecord.slot != nil,
                        isLoginPassword: true)
                }
                guard change != nil || user.snapshot.lock != .unlocked else { return }
                hasGuessed = true
                let secret: UserSecret = try prove(password, of: user, detached.turn, isLogin: true)
                guard let change else { return try unlock(user, with: secret, asOf: before.epoch) }
                _ = try replacePasscode(of: user, holding: secret, change, asOf: before.epoch, for: detached)
            }
        }
    }
}
