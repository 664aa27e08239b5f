import Cryptography
import KeystoreAPI
import POSIX
import PolicyFiles
import SecretMemory

/// Making, describing and removing keys.
extension Custodian {
    package func create(_ order: KeyOrder, for request: Request) throws -> Key {
        try audit.watch("create", order.alias, for: request, kind: .key) {
            try Gate.checkManagement(by: request.caller, of: request.owner)
            let name: KeyName = KeyName(owner: request.owner, alias: order.alias)
            let (level, engine): (SecurityLevel, any Engine) = try engine(
                for: order.kind.algorithm, at: order.securityLevel)
            try Gate.checkCreation(
                of: order.policy, at: level, for: name.owner, under: settings.current.requirements(for: name.owner))
            // Checked before the engine works and again after, since the store is not locked in between.
            try store.read(for: name.owner) { try checkRoom(for: name, order.policy, in: $0) }
            let prints: [UInt8]? = try prints(for: order.policy, of: name.owner)
            // A software key would not touch the TPM, and so could be acknowledged under a device key that is already lost.
            if level == .software, let chip, chip.probe() != nil, let loss = chip.loss {
                throw KeystoreError.backendUnavailable(reason: loss)
            }
            let material: KeyMaterial = try engine.generate(order.kind, request.turn)
            let facts: KeyFacts = KeyFacts(
                id: try (material.publicKey.map(HashFunction.sha256.hash) ?? Random.bytes(32)).hex,
                algorithm: order.kind.algorithm,
                purpose: order.kind.purpose, securityLevel: level, publicKey: material.publicKey, policy: order.policy,
                origin: .generated, created: host.time.wall, prints: prints)
            guard let pin = order.pin, let limit = order.policy.pinAttempts else {
                return try store.write(for: name.owner) { try insert(material.secret, as: name, facts, in: $0) }
            }
            return try guards.make(
                for: GuardHolder(name), secret: pin, limit: limit, requireTPM: order.requireTPMGuard, request.turn
            ) {
                tables, guardRecord, strong in
                var facts: KeyFacts = facts
                facts.pin = guardRecord
                return try insert(
                    facts.addingPinLayer(to: material.secret, strong: strong), as: name, facts, in: tables)
            }
        }
    }

    package func key(_ alias: Alias, for request: Request) throws -> Key {
        try Gate.checkManagement(by: request.caller, of: request.owner)
        let record: KeyRecord = try store.record(KeyName(owner: request.owner, alias: alias))
        return try describe(record, userHasPasscode: record.facts.policy.needsUser && hasPasscode(request.owner))
    }

    package func list(after: String, limit: Int, for request: Request) throws -> KeyPage {
        try Gate.checkManagement(by: request.caller, of: request.owner)
        let rows: [KeyRow] = try store.read(for: request.owner) {
            try $0.keyRows(of: request.owner, after: after, limit: limit + 1)
        }
        let hasPasscode: Bool = hasPasscode(request.owner)
        let keys: [Key] = try rows.prefix(limit).map { row in
            try row.verified(by: store.deviceKey).map { try describe($0, userHasPasscode: hasPasscode) }
                ?? row.asDamaged
        }
        return KeyPage(keys: keys, next: rows.count > limit ? rows[limit - 1].alias : nil)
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
                let user: User? = owner == owner.account ? owner.uid.flatMap(users.ifInMemory) : nil
                if let user { users.lock(user) }
                try store.write(for: owner) { tables in
                    try tables.deleteKeys(of: owner)
                    try tables.releaseGuards(of: owner)
                    try tables.deleteEvents(of: owner)
                    try tables.deleteAttestors(of: owner)
                    try tables.deleteLeases(of: owner)
                    tables.afterCommit { self.forgetApprovals(of: owner, error: .deviceLocked) { $0.owner == owner } }
                    guard case .user(let uid) = owner else { return }
                    try tables.deleteUser(uid)
                    tables.afterCommit {
                        self.users.ifInMemory(uid)?.restart(
                            hasPasscode: false, as: self.users.seats.firstState(of: uid))
                    }
                }
            }
            guards.collect()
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

    private func checkRoom(for name: KeyName, _ policy: Policy, in tables: Tables) throws {
        try tables.checkRoom(for: name, maxKeys: settings.current.maxKeys)
        if policy.authentication?.methods.contains(.passcode) == true,
            try name.owner.uid.flatMap(tables.user)?.passcode == nil
        {
            throw KeystoreError.passcodeNotSet
        }
    }

    private func prints(for policy: Policy, of owner: Owner) throws -> [UInt8]? {
        guard policy.authentication?.methods.contains(.fingerprint) == true else { return nil }
        guard let digest = owner.uid.flatMap(host.fingerprints.digestOfPrints) else {
            throw KeystoreError.unsupported(
                what: "fingerprints, which cannot be read; check that keystored-prints.socket is started")
        }
        guard !digest.isEmpty else {
            throw KeystoreError.unsupported(
                what: "fingerprints for a user who has none; enrol one with fprintd-enroll first")
        }
        return digest
    }

    private func insert(_ secret: SecretBytes, as name: KeyName, _ facts: KeyFacts, in tables: Tables) throws -> Key {
        try checkRoom(for: name, facts.policy, in: tables)
        let user: UserRecord? = try facts.classes.isEmpty ? nil : name.owner.uid.map(tables.userOrNew)
        let record: KeyRecord = KeyRecord(
            name: name, facts: facts,
            secret: try facts.addingOuterLayers(to: secret, deviceKey: store.deviceKey, user: user))
        try tables.insert(record)
        var key: Key = record.description(userHasPasscode: user?.passcode != nil)
        key.leaseSecondsLeft = try facts.policy.lease.map {
            try tables.lease(LeaseName($0, of: name.owner))?.advanced(to: Moment(host.time))?.secondsLeft ?? 0
        }
        return key
    }
}
