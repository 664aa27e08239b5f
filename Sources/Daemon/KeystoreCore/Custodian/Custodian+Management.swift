import KeystoreAPI
import KeystorePOSIX

/// Describing and removing keys.
extension Custodian {
    package func key(_ alias: Alias, checkingPCRs: Bool = false, for request: Request) throws -> Key {
        try Gate.checkManagement(by: request.caller, of: request.owner)
        let record: KeyRecord = try store.record(KeyName(owner: request.owner, alias: alias))
        var key = try describe(record, userHasPasscode: record.facts.policy.needsUser && hasPasscode(request.owner))
        if checkingPCRs { key.pcrsChanged = try havePCRsChanged(of: record, request.turn) }
        return key
    }

    package func list(after: String, limit: Int, for request: Request) throws -> KeyPage {
        try Gate.checkManagement(by: request.caller, of: request.owner)
        let (rows, goesOn): ([KeyRow], Bool) = try store.read(for: request.owner) {
            try $0.keyPage(of: request.owner, after: after, limit: limit)
        }
        let hasPasscode: Bool = hasPasscode(request.owner)
        let keys: [Key] = try rows.map { row in
            try row.verified(by: store.deviceKey).map { try describe($0, userHasPasscode: hasPasscode) }
                ?? row.asDamaged
        }
        return KeyPage(keys: keys, next: goesOn ? rows.last?.alias : nil)
    }

    package func delete(_ alias: Alias, for request: Request) throws {
        try audit.watch("delete", alias, for: request, kind: .key) {
            try Gate.checkManagement(by: request.caller, of: request.owner)
            let name: KeyName = KeyName(owner: request.owner, alias: alias)
            try store.write(for: name.owner) { tables in
                let terms: LeaseTerms? = (try? tables.key(name))?.facts.policy.lease
                try tables.delete(name)
                if let terms: LeaseTerms { try tables.dropLease(terms, ifUnusedBy: name.owner) }
                try tables.releaseGuard(of: GuardHolder(name))
                tables.afterCommit {
                    self.forgetApprovals(of: name.owner, error: .keyNotFound(alias: alias.description)) { $0 == name }
                }
            }
            guards.collect()
        }
    }

    package func purge(_ owner: Owner, for request: Request) throws {
        // The event is root's, since the owner's own log goes with the rest.
        try audit.watch("purge", Alias(owner.description), for: request, kind: .key) {
            try Gate.checkRoot(request.caller, to: "purge an owner")
            try guessing.pass(as: GuardHolder(owner: owner, alias: nil)) {
                if case .user(let uid) = owner { users.lock(uid, by: request.caller.owner) }
                store.backlog.finish()
                try store.write(for: owner) { tables in
                    try tables.deleteKeys(of: owner)
                    try tables.releaseGuards(of: owner)
                    try tables.deleteEvents(of: owner)
                    try tables.deleteAttestors(of: owner)
                    try tables.deleteLeases(of: owner)
                    tables.afterCommit { self.forgetApprovals(of: owner, error: .deviceLocked) { $0.owner == owner } }
                    guard case .user(let uid) = owner else { return }
                    try tables.deleteUser(uid)
                    try accounts.save(nil, of: uid, in: tables)
                    tables.afterCommit { self.users.ifInMemory(uid)?.restart(as: self.users.seats.firstState(of: uid)) }
                }
            }
            guards.collect()
        }
    }

    /// Frees the NV indices of the stores that resets have set aside. Their passcodes and PINs never work again.
    package func purgeSetAside(for request: Request) throws {
        try audit.watch("purge", Alias(Release.setAside), for: request, kind: .key) {
            try Gate.checkRoot(request.caller, to: "purge the stores that were set aside")
            try store.write(for: request.owner) { try $0.releaseInheritedGuards() }
            guards.collect()
        }
    }

    /// Gives a uid's keys to the account that has the uid now.
    package func adopt(_ owner: Owner, for request: Request) throws {
        try audit.watch("adopt", Alias(owner.description), for: request, kind: .key) {
            try Gate.checkRoot(request.caller, to: "give a uid's keys to its present account")
            guard case .user(let uid) = owner, let name = try host.accounts.name(of: uid) else {
                throw KeystoreError.invalidParameter(
                    parameter: "owner", reason: "must be uid:N, of an existing account")
            }
            try store.write(for: owner) { try accounts.save(name, of: uid, in: $0) }
        }
    }

    /// Ends the prompts and the lasting approvals of keys that are gone.
    private func forgetApprovals(of owner: Owner, error: KeystoreError, where isGone: (KeyName) -> Bool) {
        guard let user = owner.uid.flatMap(users.ifInMemory) else { return }
        user.prompts.endAll(with: error) { isGone($0.key.name) }
        user.dropGrants { isGone($0.key) }
    }

    /// A damaged user record reads as no passcode, which claims the least.
    private func hasPasscode(_ owner: Owner) -> Bool {
        owner.uid.flatMap { try? users.user($0) }?.snapshot.hasPasscode ?? false
    }
}
