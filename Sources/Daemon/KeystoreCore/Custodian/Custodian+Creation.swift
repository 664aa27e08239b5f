import KeystoreAPI
import KeystoreCryptography
import KeystorePOSIX
import KeystoreText
import PolicyFiles
import SecretMemory

/// Making keys, and taking them in.
extension Custodian {
    package func create(_ order: KeyOrder, for request: Request) throws -> Key {
        try audit.watch(order.imported == nil ? "create" : "import", order.alias, for: request, kind: .key) {
            try Gate.checkManagement(by: request.caller, of: request.owner)
            let hasDefaultPolicy = order.policy.restrictions.isEmpty
            let order = order.resolved(for: request.owner)
            let name: KeyName = KeyName(owner: request.owner, alias: order.alias)
            let (level, engine): (SecurityLevel, any Engine) = try engine(
                for: order.algorithm, at: order.securityLevel)
            try Gate.checkCreation(
                of: order.policy, at: level, for: name.owner, under: settings.current.requirements(for: name.owner))
            // Checked before the engine works and again after, since the store is not locked in between.
            try store.read(for: name.owner) { try checkRoom(for: name, order.policy, in: $0) }
            let prints: [UInt8]? = try prints(for: order.policy, of: name.owner)
            if order.policy.authentication?.methods == [.polkit], let uid = name.owner.uid,
                let obstacle = host.polkit.obstacle(toAsking: uid)
            {
                throw KeystoreError.unsupported(what: "a key that only polkit can approve, since \(obstacle)")
            }
            if level == .software { try checkChipIsStillOurs() }
            if let pcrs = order.policy.pcrs { try checkWorthBinding(to: pcrs, request.turn) }
            let account = try accounts.claim(for: name.owner)
            let material: KeyMaterial = try order.material(from: engine, request.turn)
            let facts: KeyFacts = KeyFacts(
                id: try (material.publicKey.map(HashFunction.sha256.hash) ?? Random.bytes(32)).hex,
                algorithm: order.kind.algorithm,
                purpose: order.kind.purpose, securityLevel: level, publicKey: material.publicKey, policy: order.policy,
                origin: order.imported == nil ? .generated : .imported, created: host.time.wall, prints: prints,
                pcrPolicy: try order.policy.pcrs == nil ? nil : chip?.pcrPolicy(of: material.secret),
                hasMeasuredPCRs: order.policy.pcrs != nil, hasDefaultPolicy: hasDefaultPolicy)
            guard let pin = order.pin, let limit = order.policy.pinAttempts else {
                return try store.write(for: name.owner) { tables in
                    try account.record(in: tables)
                    return try insert(material.secret, as: name, facts, in: tables)
                }
            }
            return try guards.make(
                for: GuardHolder(name), after: order.replaces.map { GuardHolder(owner: name.owner, alias: $0) },
                secret: pin, limit: limit, requireTPM: order.requireTPMGuard, request.turn
            ) { tables, guardRecord, strong in
                try account.record(in: tables)
                var facts: KeyFacts = facts
                facts.pin = guardRecord
                return try insert(
                    facts.addingPinLayer(to: material.secret, strong: strong), as: name, facts, in: tables)
            }
        }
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
                what: "fingerprints, which cannot be read; check that fprintd is installed and "
                    + "keystored-prints.socket is started")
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
