import KeystoreAPI

/// What only root does to an owner as a whole. Each event is root's, since a purged owner's own log goes with the rest.
package struct Administration: Sendable {
    let store: OpenStore
    let users: Users
    let claims: UIDClaims
    let guards: Guards
    let audit: Audit

    /// Returns whether the store held anything of the owner.
    package func purge(_ request: PurgeRequest, in call: Call) throws -> Bool {
        let wasFound =
            switch request {
            case .owner(let owner):
                try asRoot(.purge, owner.description, to: "purge an owner", in: call) {
                    try purge(owner, by: call.caller)
                }
            case .setAside:
                // This frees their NV indices, so their passcodes and PINs never work again.
                try asRoot(.purge, Release.setAside, to: "purge the stores that were set aside", in: call) {
                    try store.write(for: call.caller.owner) { try $0.hasEffect($0.releaseInheritedGuards) }
                }
            }
        guards.collect()
        return wasFound
    }

    /// Gives a uid's keys to the account that has the uid now.
    package func adopt(_ request: AdoptRequest, in call: Call) throws {
        try asRoot(.adopt, request.owner.description, to: "give a uid's keys to its present account", in: call) {
            guard case .user(let uid) = request.owner, let name = try claims.presentAccount(of: uid) else {
                throw KeystoreError.invalidParameter(
                    parameter: "owner", reason: "must be uid:N, of an existing account")
            }
            try store.write(for: request.owner) { tables in
                try require(tables.hasAccount(uid), "owner", "has nothing in the store")
                try claims.save(name, of: uid, in: tables)
            }
        }
    }

    private func asRoot<Result>(
        _ action: Audit.Action, _ target: String, to purpose: String, in call: Call, _ body: () throws -> Result
    ) throws -> Result {
        try audit.recordingOutcome(of: Audit.Subject(action, Alias(target), of: call.caller.owner, by: call.caller)) {
            try Gate.checkRoot(call.caller, to: purpose)
            return try body()
        }
    }

    private func purge(_ owner: Owner, by caller: Caller) throws -> Bool {
        try guards.exclusively(GuardHolder(owner: owner, record: nil)) {
            if case .user(let uid) = owner { users.lock(uid, by: caller) }
            store.writeQueue.finish()
            return try store.write(for: owner) { tables in
                // Events do not count, since the lock above is one.
                try tables.deleteEvents(of: owner)
                return try tables.hasEffect { try deleteAllElse(of: owner, in: tables) }
            }
        }
    }

    private func deleteAllElse(of owner: Owner, in tables: Tables) throws {
        try tables.deleteRecords(of: owner)
        try tables.releaseGuards(of: owner)
        try tables.deleteEvidenceKeys(of: owner)
        try tables.deleteLeases(of: owner)
        tables.afterCommit { users.endApprovals(of: owner, only: nil, with: .deviceLocked) }
        guard case .user(let uid) = owner else { return }
        try tables.deleteUser(uid)
        try claims.save(nil, of: uid, in: tables)
        tables.afterCommit { users.restartWithoutPasscode(uid) }
    }
}
