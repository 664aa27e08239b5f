import KeystoreAPI

/// What can be seen of a user: their lock, their passcode's attempts, and their audit log.
package struct UserStatus: Sendable {
    let store: OpenStore
    let users: Users
    let guards: Guards
    let audit: Audit

    package func state(_ request: UserRequest, in call: Call) throws -> UserState {
        let user = try users.user(Gate.user(request.owner ?? call.caller.owner, for: call.caller, onlyLooking: true))
        let lock = user.snapshot.lock
        var state = UserState(locked: lock != .unlocked, unlockedSinceStart: lock != .neverUnlocked)
        state.hasPrompter = user.prompts.hasPrompterForAll
        if let passcode = try users.passcode(of: user.uid) {
            state.followsLogin = passcode.login
            state.hasPasscode = true
            state.attemptsLeft = passcode.guardRecord.attemptsLeft
            state.attemptsEnforcedBy = passcode.guardRecord.enforcer
            state.retrySeconds = guards.retrySeconds(of: passcode.guardRecord)
        }
        return state
    }

    /// Tells `body` whether the caller's user is locked: at once, and at every change for as long as it runs.
    package func watchLock(in call: Call, _ body: (Subscription<Bool>) throws -> Void) throws {
        try users.user(Gate.user(call.caller.owner, for: call.caller, onlyLooking: true)).watch(body)
    }

    package func events(_ request: ListEventsRequest, in call: Call) throws -> [Event] {
        let owner = request.owner ?? call.caller.owner
        let uid = try Gate.user(owner, for: call.caller)
        audit.flush()
        return try store.read(for: owner) { try $0.events(of: uid, limit: request.limit) }
    }
}
