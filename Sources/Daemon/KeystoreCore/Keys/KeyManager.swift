import KeystoreAPI

/// Makes, imports, describes, changes and deletes keys. It opens none.
package struct KeyManager: Sendable {
    let store: OpenStore
    let engines: Engines
    let users: Users
    let claims: UIDClaims
    let guards: Guards
    let pcrs: PCRBindings
    let descriptions: KeyDescriptions
    let audit: Audit
    let settings: Settings
    let fingerprints: any FingerprintReader
    let enrollments: Enrollments
    let time: any TimeSource

    package func key(_ request: GetKeyRequest, in call: Call) throws -> Key {
        let name = request.key.name(in: call)
        try Gate.checkManagement(by: call.caller, of: name.owner)
        let record = try store.record(name).expecting(id: request.key.keyID)
        var key = try descriptions.key(record)
        if request.checkPCRs { key.pcrsChanged = try pcrs.haveChanged(for: record, call.requester) }
        // An app cannot learn this by a use, which would open a prompt if the prints were unchanged.
        let prints = Gate.judgePrints(of: record, present: record.owner.uid.flatMap(fingerprints.digestOfPrints))
        key.lostMethods = Gate.lostMethods(of: record, given: prints).map(\.term)
        switch prints {
        case .recordLost: key.invalidated = true
        case .unchanged, .unknown, .methodLost: break
        }
        return key
    }

    package func list(_ request: ListKeysRequest, in call: Call) throws -> KeyPage {
        let owner = request.owner ?? call.caller.owner
        try Gate.checkManagement(by: call.caller, of: owner)
        let (rows, goesOn) = try store.read(for: owner) {
            try $0.page(of: owner, in: request.range, limit: request.limit, claiming: call.memory)
        }
        let keys = try rows.map {
            try $0.verified(by: store.deviceKey).map(descriptions.key) ?? Key(damaged: $0, store.deviceKey)
        }
        return KeyPage(keys: keys, next: goesOn ? rows.last?.alias : nil)
    }

    /// Tells `body` of each change to the caller's keys, for as long as it runs.
    package func watch(_ request: WatchKeysRequest, in call: Call, _ body: (Subscription<KeyChange>) throws -> Void)
        throws
    {
        try store.watchers.watch(call.caller.owner, under: request.prefix, body)
    }

    package func stamp(in call: Call) -> String { String(store.watchers.stamp(of: call.caller.owner), radix: 16) }

    package func delete(_ request: DeleteKeyRequest, in call: Call) throws {
        let name = request.key.name(in: call)
        try audit.recordingOutcome(of: Audit.Subject(.delete, name.alias, of: name.owner, by: call.caller)) {
            try Gate.checkManagement(by: call.caller, of: name.owner)
            try store.write(for: name.owner) { tables in
                // A damaged row has no id that could be trusted, so only its alias alone deletes it.
                if let id = request.key.keyID { _ = try tables.record(name).expecting(id: id) }
                let terms = (try? tables.record(name))?.restrictions.lease
                let id = try tables.delete(name)
                if let terms { try tables.dropLease(terms, ifUnusedBy: name.owner) }
                try tables.releaseGuard(of: GuardHolder(owner: name.owner, record: id))
                tables.afterCommit {
                    users.endApprovals(of: name.owner, only: id, with: name.notFound)
                }
            }
            guards.collect()
        }
    }
}
