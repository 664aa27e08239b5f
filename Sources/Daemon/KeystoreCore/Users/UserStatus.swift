import KeystoreAPI
import KeystorePOSIX

/// What can be seen of a user: their lock, their passcode's attempts, and their audit log.
package struct UserStatus: Sendable {
    /// An event with long aliases and long owners, in JSON.
    private static let eventSize: Int = 1536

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

    /// Tells `body` whether the user is locked: at once, and at every change for as long as it runs.
    package func watchLock(_ request: UserRequest, in call: Call, _ body: (Subscription<Bool>) throws -> Void) throws {
        try users.user(Gate.user(request.owner ?? call.caller.owner, for: call.caller, onlyLooking: true)).watch(body)
    }

    package func events(_ request: ListEventsRequest, in call: Call) throws -> [Event] {
        let owner = request.owner ?? call.caller.owner
        let uid = try Gate.user(owner, for: call.caller)
        audit.flush()
        return try store.read(for: owner) { tables in
            let events = try tables.events(of: uid, about: request.alias, since: request.since, limit: request.limit)
            try call.memory.add(forMessageOf: events.count * Self.eventSize)
            return events
        }
    }
}
