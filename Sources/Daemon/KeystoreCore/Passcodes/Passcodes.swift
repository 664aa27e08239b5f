import KeystoreAPI
import SecretMemory

/// Everything that takes a user's passcode: unlocking, answering a prompt, changing it, and following their login.
package struct Passcodes: Sendable {
    let store: OpenStore
    let users: Users
    let claims: UIDClaims
    let guards: Guards
    let audit: Audit
    let time: any TimeSource

    package func unlock(_ request: UnlockRequest, in call: Call) throws {
        let owner = request.owner ?? call.caller.owner
        let subject = Audit.Subject(.unlock, nil, of: owner, by: call.caller)
        try audit.recordingRefusal(of: subject) {
            let (user, epoch) = try users.userAndEpoch(Gate.user(owner, for: call.caller))
            try Gate.checkUnlock(isPasscodeGiven: request.passcode != nil, hasPasscode: user.snapshot.hasPasscode)
            try guessing(for: user) {
                let secret = try request.passcode.map { try prove($0, of: user, call.requester) }
                try users.unlock(user, with: secret, asOf: epoch)
                audit.recordSuccess(of: subject)
            }
        }
    }

    package func answerPrompt(_ request: AnswerPromptRequest, in call: Call) throws {
        let owner = call.caller.owner
        try audit.recordingRefusal(of: Audit.Subject(.answerPrompt, nil, of: owner, by: call.caller)) {
            let user = try users.user(Gate.user(owner, for: call.caller))
            let gone = KeystoreError.promptNotFound(id: String(decoding: request.id.utf8.prefix(64), as: UTF8.self))
            guard let (subject, methods) = user.prompts.find(request.id) else { throw gone }
            func end(with outcome: PromptList.Outcome) throws {
                guard user.prompts.end(subject, with: outcome) else { throw gone }
            }
            switch request.answer {
            case .refusal: try end(with: .declined(.refused))
            case .presence(let approves):
                try Gate.checkYesAnswers(promptOffering: methods)
                try end(with: approves ? .approved(Approval(method: .presence)) : .declined(.refused))
            case .passcode(let passcode):
                try Gate.checkPasscodeAnswers(promptOffering: methods)
                try guessing(for: user) {
                    let secret = try prove(passcode, of: user, call.requester)
                    if subject.operation == nil {
                        try users.unlock(user, with: secret, asOf: subject.epoch)
                        return audit.recordSuccess(of: Audit.Subject(.unlock, nil, of: owner, by: call.caller))
                    }
                    let key = subject.record.wrappings.isInPasscodeClass ? try secret.key(of: .passcode) : nil
                    try end(with: .approved(Approval(method: .passcode, passcodeKey: key)))
                }
            }
        }
    }

    /// Runs `body` as the one guess at a user's passcode, or change of it. Calls that need the user unlocked wait for it.
    /// `body` records its own success, so that the log has it before the uses that waited.
    func guessing<Result>(for user: User, _ body: () throws -> Result) throws -> Result {
        try user.unlocking { try guards.exclusively(GuardHolder(user), body) }
    }

    /// Spends an attempt unless the passcode is right. Call it inside `guessing`.
    func prove(_ passcode: WeakSecret, of user: User, _ requester: Requester, isLogin: Bool = false) throws
        -> UserSecret
    {
        try openGuard(of: user, with: passcode, requester, isLogin: isLogin).secret
    }

    /// As `prove`. `strong` is what the passcode's guard releases.
    func openGuard(of user: User, with passcode: WeakSecret, _ requester: Requester, isLogin: Bool = false) throws
        -> (secret: UserSecret, strong: SecretBytes)
    {
        let owner = Owner.user(user.uid)
        guard var record = try store.read(for: owner, { try $0.user(user.uid) }),
            let guardRecord = record.passcode?.guardRecord
        else { throw KeystoreError.passcodeNotSet }
        func save(_ changed: GuardRecord) throws {
            record.passcode?.guardRecord = changed
            // In the same write as the count, before the guess, so that no fault lets a login spend a second attempt.
            if changed.failures == 0 || isLogin, record.passcode?.login != nil {
                record.passcode?.login = changed.failures == 0 ? .active : .paused
            }
            try store.write(for: owner) { try $0.save(record) }
        }
        switch try guards.test(passcode, against: guardRecord, countingFirst: isLogin, requester, save: save) {
        case .opened(let strong):
            user.forgetWrongFingers()
            return (try record.secret(strong: strong, store.deviceKey), strong)
        case .wrong(let attemptsLeft): throw KeystoreError.wrongPasscode(attemptsLeft: attemptsLeft)
        case .spent, .lost:
            if guardRecord.attemptsLeft > 0 { try save(guardRecord.with(failures: guardRecord.limit, at: time)) }
            throw KeystoreError.passcodeBlocked
        }
    }
}
