import KeystoreAPI
import KeystorePOSIX
import SecretMemory

/// What entitles a caller to replace a passcode. Both are UTF-8.
@nonexhaustive
public enum PasscodeProof: Sendable {
    /// The passcode that is being replaced.
    case passcode(SecretBytes)
    /// The last code that `setPasscode` returned. Letter case, dashes and blanks do not matter.
    case recoveryCode(SecretBytes)
}

/// The user's lock, passcode, prompts and audit log.
///
/// Passcodes are UTF-8. Only root may name another `uid`, and root needs that user's passcode like anyone else. An app
/// may only call `userState` and `watchLockState`, and a system service has no user.
extension Keystore {
    /// Says whether the user is locked, and how their passcode stands.
    public func userState(uid: UInt32? = nil) throws(KeystoreError) -> UserState {
        try run(.state(user(uid)))
    }

    /// Says whether the user is locked, and how their passcode stands.
    public func userState(uid: UInt32? = nil) async throws(KeystoreError) -> UserState {
        try await run(.state(user(uid)))
    }

    /// Locks the user. Once this returns, no use of a `whenUnlocked` key can still finish.
    public func lock(uid: UInt32? = nil) throws(KeystoreError) {
        try run(.lock(user(uid)))
    }

    /// Locks the user. Once this returns, no use of a `whenUnlocked` key can still finish.
    public func lock(uid: UInt32? = nil) async throws(KeystoreError) {
        try await run(.lock(user(uid)))
    }

    /// Unlocks the user. `passcode` is needed exactly when they have one, and a wrong one spends an attempt.
    public func unlock(passcode: SecretBytes? = nil, uid: UInt32? = nil) throws(KeystoreError) {
        try run(.unlock(passcode, user(uid)))
    }

    /// Unlocks the user. `passcode` is needed exactly when they have one, and a wrong one spends an attempt.
    public func unlock(passcode: SecretBytes? = nil, uid: UInt32? = nil) async throws(KeystoreError) {
        try await run(.unlock(passcode, user(uid)))
    }

    /// Sets or replaces the passcode, and leaves the user unlocked. Show the user any recovery code that it returns.
    ///
    /// - Parameters:
    ///   - passcode: 6 to 1,024 bytes.
    ///   - proof: Needed once there is a passcode.
    ///   - newRecoveryCode: Replace the recovery code too.
    ///   - requireTPMGuard: Fail unless the TPM itself counts wrong passcodes.
    ///   - isLoginPassword: Let the PAM module unlock with it and carry it along. A change without this ends that.
    ///   - uid: The user, if not the caller.
    /// - Returns: A new recovery code, as UTF-8: for a first passcode, after a recovery, and on request. It cannot be
    ///   asked for again.
    /// - Throws: `KeystoreError.wrongPasscode` or `KeystoreError.wrongRecoveryCode` if the proof is wrong.
    public func setPasscode(
        _ passcode: SecretBytes, proof: PasscodeProof? = nil, newRecoveryCode: Bool = false,
        requireTPMGuard: Bool = false, isLoginPassword: Bool = false, uid: UInt32? = nil
    ) throws(KeystoreError) -> SecretBytes? {
        try run(.setPasscode(passcode, proof, newRecoveryCode, requireTPMGuard, isLoginPassword, user(uid)))
    }

    /// Sets or replaces the passcode, and leaves the user unlocked. Show the user any recovery code that it returns.
    public func setPasscode(
        _ passcode: SecretBytes, proof: PasscodeProof? = nil, newRecoveryCode: Bool = false,
        requireTPMGuard: Bool = false, isLoginPassword: Bool = false, uid: UInt32? = nil
    ) async throws(KeystoreError) -> SecretBytes? {
        try await run(.setPasscode(passcode, proof, newRecoveryCode, requireTPMGuard, isLoginPassword, user(uid)))
    }

    /// Unlocks with a password that PAM has accepted or, given `newPassword`, makes that the passcode.
    package func offerLoginPassword(
        _ password: SecretBytes, newPassword: SecretBytes? = nil, isRemote: Bool = false, uid: UInt32
    ) throws(KeystoreError) {
        try run(.offer(password, newPassword, isRemote, uid))
    }

    /// Approves a prompt. After `KeystoreError.wrongPasscode` it stays open.
    public func answerPrompt(_ id: String, passcode: SecretBytes) throws(KeystoreError) {
        try run(.answer(id, passcode))
    }

    /// Approves a prompt. After `KeystoreError.wrongPasscode` it stays open.
    public func answerPrompt(_ id: String, passcode: SecretBytes) async throws(KeystoreError) {
        try await run(.answer(id, passcode))
    }

    /// Approves a prompt that offers `presence`. Call it only for a person's own yes.
    public func approvePrompt(_ id: String) throws(KeystoreError) {
        try run(.answer(id, nil, approve: true))
    }

    /// Approves a prompt that offers `presence`. Call it only for a person's own yes.
    public func approvePrompt(_ id: String) async throws(KeystoreError) {
        try await run(.answer(id, nil, approve: true))
    }

    /// Refuses a prompt, which fails the call that waits for it.
    public func refusePrompt(_ id: String) throws(KeystoreError) {
        try run(.answer(id, nil))
    }

    /// Refuses a prompt, which fails the call that waits for it.
    public func refusePrompt(_ id: String) async throws(KeystoreError) {
        try await run(.answer(id, nil))
    }

    /// Lists up to `limit` entries (at most 1,000) of the audit log, newest first: all, or those that name `alias`,
    /// from the second `since` on.
    public func events(limit: Int? = nil, alias: String? = nil, since: Int? = nil, uid: UInt32? = nil)
        throws(KeystoreError) -> [Event]
    {
        try run(.events(limit, alias, since, user(uid)))
    }

    /// Lists up to `limit` entries (at most 1,000) of the audit log, newest first: all, or those that name `alias`,
    /// from the second `since` on.
    public func events(limit: Int? = nil, alias: String? = nil, since: Int? = nil, uid: UInt32? = nil)
        async throws(KeystoreError) -> [Event]
    {
        try await run(.events(limit, alias, since, user(uid)))
    }

    /// Reports whether the user is locked: at once, and then at every change.
    public func watchLockState() throws(KeystoreError) -> Watch<Bool> {
        try watch(.watchState(user(nil)))
    }

    /// Reports whether the user is locked: at once, and then at every change.
    public func watchLockState() async throws(KeystoreError) -> Watch<Bool> {
        try await watch(.watchState(user(nil)))
    }

    /// Makes the caller a prompter: it is told of the prompts that wait, of each new one, and of their ends.
    ///
    /// While the watch lasts, calls that need the user wait for an answer instead of failing at once. With
    /// `ownCallsOnly`, all this holds only for the calls of this process.
    ///
    /// With `notices` it is also told of each use of a key whose attribute `notify` is `yes`, and is sent a prompt again
    /// when that changes: after a wrong finger, and when its turn at the reader comes.
    public func watchPrompts(ownCallsOnly: Bool = false, notices: Bool = false) throws(KeystoreError) -> Watch<
        PromptEvent
    > {
        try watch(.watchPrompts(ownCallsOnly, notices))
    }

    /// Makes the caller a prompter: it is told of the prompts that wait, of each new one, and of their ends.
    public func watchPrompts(ownCallsOnly: Bool = false, notices: Bool = false) async throws(KeystoreError) -> Watch<
        PromptEvent
    > {
        try await watch(.watchPrompts(ownCallsOnly, notices))
    }

    /// The user that a call is about: the one that it names, else that of the owner whom this client acts for.
    private func user(_ uid: UInt32?) throws(KeystoreError) -> UInt32? {
        guard uid == nil, let owner else { return uid }
        guard owner.hasPrefix("uid:"), let uid = UInt32(owner.dropFirst(4).prefix { $0 != "/" }) else {
            throw .invalidParameter(parameter: "owner", reason: "has no user, and so no lock, passcode or log of one")
        }
        return uid
    }

    func watch<Element>(_ call: Call<Element?>) throws(KeystoreError) -> Watch<Element> {
        try Watch(call, at: socket, Cancellation.current ?? Cancellation())
    }

    func watch<Element>(_ call: Call<Element?>) async throws(KeystoreError) -> Watch<Element> {
        try await workers.run { [socket] cancellation throws(KeystoreError) in try Watch(call, at: socket, cancellation)
        }
    }
}
