import KeystoreAPI

/// A user's lock, prompts and events. `request.owner` names the user.
extension Custodian {
    package func state(for request: Request) throws -> UserState {
        let user: User = try users.user(Gate.user(request.owner, for: request.caller, onlyLooking: true))
        let lock: LockState = user.snapshot.lock
        var state: UserState = UserState(locked: lock != .unlocked, unlockedSinceStart: lock != .neverUnlocked)
        if let passcode = try passcode(of: user) {
            let record: GuardRecord = passcode.guardRecord
            state.followsLogin = passcode.login
            state.hasPasscode = true
            state.attemptsLeft = record.attemptsLeft
            state.attemptsEnforcedBy = record.enforcer
            state.retrySeconds = guards.retrySeconds(of: record)
        }
        return state
    }

    /// Tells `body` whether the user is locked: at once, and at every change for as long as it runs.
    package func watchLock(for request: Request, _ body: (Subscription<Bool>) throws -> Void) throws {
        try users.user(Gate.user(request.owner, for: request.caller, onlyLooking: true)).watch(body)
    }

    package func unlock(with passcode: WeakSecret?, for request: Request) throws {
        try audit.watch("unlock", nil, for: request, kind: .passcode) {
            let (user, epoch) = try userAndEpoch(of: request)
            guard passcode != nil || !user.snapshot.hasPasscode else {
                throw KeystoreError.invalidParameter(
                    parameter: "passcode", reason: "is needed, since this user has one")
            }
            try withPasscode(of: user) {
                try unlock(user, with: passcode.map { try prove($0, of: user, request.turn) }, asOf: epoch)
            }
        }
    }

    /// Makes the caller a prompter for as long as `body` runs.
    package func watchPrompts(
        ownCallsOnly: Bool, for request: Request, _ body: (Subscription<PromptEvent>) throws -> Void
    ) throws {
        try user(of: request).prompts.watch(only: ownCallsOnly ? request.caller : nil, body)
    }

    /// Approves with the passcode, or refuses without one.
    package func answerPrompt(_ id: String, with passcode: WeakSecret?, for request: Request) throws {
        try audit.watch("answerPrompt", nil, for: request, kind: nil) {
            let user: User = try user(of: request)
            let gone: KeystoreError = .promptNotFound(id: String(decoding: id.utf8.prefix(64), as: UTF8.self))
            guard let (entry, prompt) = user.prompts.find(id) else { throw gone }
            guard let passcode else {
                guard user.prompts.end(entry, with: .failure(.authenticationFailed(reason: .refused))) else {
                    throw gone
                }
                return
            }
            guard prompt.methods.contains(.passcode) else {
                throw KeystoreError.invalidParameter(
                    parameter: "passcode", reason: "is not a way to approve this prompt")
            }
            try withPasscode(of: user) {
                let secret: UserSecret = try prove(passcode, of: user, request.turn)
                if entry.operation == nil {
                    try unlock(user, with: secret, asOf: entry.epoch)
                    return audit.record(.passcode, "unlock", nil, "ok", for: request)
                }
                let approval: Approval = Approval(
                    passcodeKey: entry.key.facts.policy.isInPasscodeClass ? try secret.key(of: .passcode) : nil)
                guard user.prompts.end(entry, with: .success(approval)) else { throw gone }
            }
        }
    }

    package func events(limit: Int, for request: Request) throws -> [Event] {
        let uid: UInt32 = try Gate.user(request.owner, for: request.caller)
        audit.flush()
        return try store.read(for: request.owner) { try $0.events(of: uid, limit: limit) }
    }

    func user(of request: Request) throws -> User { try users.user(Gate.user(request.owner, for: request.caller)) }

    /// The epoch is that of the call's arrival, however long the user takes to load.
    func userAndEpoch(of request: Request) throws -> (User, UInt64) {
        let uid = try Gate.user(request.owner, for: request.caller)
        let epoch = users.epoch(of: uid)
        return (try users.user(uid), epoch)
    }

    func unlock(_ user: User, with secret: UserSecret?, asOf epoch: UInt64) throws {
        try user.unlock(with: secret, asOf: epoch)
        users.seats.noteUnlock(of: user.uid)
        users.saveLock(of: user.uid)
    }

    /// Whether asking for the passcode could lead anywhere.
    func takesPasscode(_ user: User) -> Bool { (try? passcode(of: user))?.guardRecord.attemptsLeft ?? 0 > 0 }

    func passcode(of user: User) throws -> UserRecord.Passcode? {
        try store.read(for: .user(user.uid)) { try $0.user(user.uid) }?.passcode
    }
}
