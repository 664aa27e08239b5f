import KeystoreAPI
import KeystoreCryptography
import KeystorePOSIX

/// The user's yes to one call. It never leaves the daemon, so there is no token to steal or replay.
struct Approval: Sendable {
    let method: Method
    /// The private half of the class `passcode`, if the user gave the passcode for a record in that class.
    var passcodeKey: PrivateKey?
}

/// Asks users to approve calls: through their prompters, the fingerprint reader and polkit.
package struct Approvals: Sendable {
    let store: OpenStore
    let users: Users
    let fingerprints: any FingerprintReader
    let polkit: any PolkitAuthority

    /// Makes the caller a prompter for as long as `body` runs.
    package func watchPrompts(
        _ request: WatchPromptsRequest, in call: Call, _ body: (Subscription<PromptEvent>) throws -> Void
    ) throws {
        let user = try users.user(Gate.user(call.caller.owner, for: call.caller))
        try user.prompts.watch(only: request.ownCallsOnly ? call.caller : nil, notices: request.notices, body)
    }

    func askToUnlock(_ user: User, for subject: PromptSubject) throws {
        do {
            _ = try wait(for: PendingPrompt(subject, to: user, wanted: []), by: [.passcode], through: [:])
        } catch KeystoreError.authenticationRequired, KeystoreError.authenticationFailed {
            throw KeystoreError.deviceLocked
        }
    }

    /// Nil if another call has obtained a grant that covers this one.
    func ask(_ user: User, about subject: PromptSubject, by methods: [Method], prints: Gate.Prints) throws -> Approval?
    {
        let open = methods.filter {
            Gate.canAsk(
                user.uid, by: $0, for: subject.call.caller, prints: prints,
                passcodeAttemptsLeft: users.passcodeAttemptsLeft(of: user))
        }
        var authenticators: [Method: any Authenticator] = [:]
        for method in open {
            switch method {
            // A prompter answers it with a call of its own.
            case .passcode, .presence: break
            case .fingerprint:
                authenticators[method] = FingerCheck(reader: fingerprints, subject: subject, user: user)
            case .polkit: authenticators[method] = polkit
            }
        }
        return try wait(for: PendingPrompt(subject, to: user, wanted: methods), by: open, through: authenticators)
    }

    private func wait(
        for prompt: PendingPrompt, by methods: [Method], through authenticators: [Method: any Authenticator]
    )
        throws -> Approval?
    {
        try prompt.ask(by: methods, through: authenticators) {
            _ = try store.latest(prompt.subject.record)
            let now = prompt.user.snapshot
            guard now.epoch == prompt.subject.epoch else { throw KeystoreError.deviceLocked }
            if now.lock == .unlocked { prompt.user.prompts.endUnlockPrompts() }
        }
    }
}
