extension Interface {
    /// What GetInterfaceDescription returns. Programs rely on these names: add to them, and never rename or drop one.
    static let userDescription: String = """
        # A user's lock, passcode, prompts and audit log. uid is for root, who still needs that user's passcode.
        # A passcode is the base64 of its UTF-8. The errors of io.keystored.Keys occur here as well.
        interface io.keystored.User

        # caller is the daemon's account of who asks, and reason the caller's own. methods are those open now.
        type Prompt (
          id: string,
          caller: string,
          alias: string,
          operation: string,
          reason: ?string,
          methods: []string
        )

        # caller is set when another owner made the call.
        type Event (time: int, owner: string, operation: string, alias: ?string, outcome: string, caller: ?string)

        method GetState(uid: ?int) -> (
          locked: bool,
          unlockedSinceStart: bool,
          hasPasscode: bool,
          attemptsLeft: ?int,
          attemptsEnforcedBy: ?(tpm, daemon),
          retrySeconds: ?int,
          followsLogin: ?(active, paused)
        )

        # Needs more. The present state comes first.
        method WatchState() -> (locked: bool)

        # Takes effect at once, and replies when the keys are wiped, or after a second if the TPM is slow.
        method Lock(uid: ?int) -> ()

        # Give passcode if, and only if, the user has one.
        method Unlock(passcode: ?string, uid: ?int) -> ()

        # A change needs current or recoveryCode. The reply has a recovery code whenever a new one was made:
        # with the first passcode, after a recovery, or for newRecoveryCode. It cannot be had again.
        method SetPasscode(
          passcode: string,
          current: ?string,
          recoveryCode: ?string,
          newRecoveryCode: ?bool,
          requireTPMGuard: ?bool,
          isLoginPassword: ?bool,
          uid: ?int
        ) -> (recoveryCode: ?string)

        # For PAM, while followsLogin is active: unlocks, or with newPassword changes the passcode. A mismatch pauses it.
        # A change, and a remote login of a user who has a screen, open only afterFirstUnlock keys.
        method OfferLoginPassword(password: string, newPassword: ?string, remote: ?bool, uid: ?int) -> ()

        # Needs more. An empty reply confirms the registration. With ownCallsOnly, it serves only this process's calls.
        method WatchPrompts(ownCallsOnly: ?bool) -> (prompt: ?Prompt, ended: ?string)

        # No passcode means no. A wrong one leaves the prompt waiting.
        method AnswerPrompt(id: string, passcode: ?string) -> ()

        # At most 1,000, the latest first.
        method ListEvents(limit: ?int, uid: ?int) -> (events: []Event)

        error WrongPasscode(attemptsLeft: int)
        error PasscodeBlocked()
        error WrongRecoveryCode()
        error PromptNotFound(id: string)

        """
}
