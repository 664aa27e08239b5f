import KeystoreAPI

/// Keys as callers see them.
struct KeyDescriptions: Sendable {
    let engines: Engines
    let users: Users
    let leases: Leases
    let pcrs: PCRBindings
    let useTimes: UseTimes

    func key(_ record: GatedRecord) throws -> Key {
        let hasPasscode = users.hasPasscode(guarding: record)
        var key = try Key(
            pcrs.withPolicy(record), userHasPasscode: hasPasscode,
            leaseSecondsLeft: try record.restrictions.lease.map {
                try leases.secondsLeft(of: $0, for: record.owner, isUse: false)
            })
        key.lastUsed = useTimes.lastUse(of: record)
        key.weakness = try engines.weakness(of: record.key)
        return key
    }
}

extension Key {
    init(_ record: GatedRecord, userHasPasscode: Bool, leaseSecondsLeft: Int?) throws(KeystoreError) {
        let key = try record.key
        self.init(
            alias: record.alias.description, owner: record.owner.description, id: key.id, algorithm: key.type.term,
            purpose: key.purpose.term, securityLevel: key.level.term, publicKey: key.publicKey,
            policy: record.restrictions.policy, origin: key.origin.term, created: record.facts.created)
        self.enforcedBy = record.enforcedBy(userHasPasscode: userHasPasscode)
        self.invalidated = record.facts.invalidation != nil
        self.lostMethods = Gate.lostMethods(of: record, given: .unknown).map(\.term)
        self.recoverable = key.isRecoverable
        self.legacy = key.isLegacy
        self.certificates = key.certificates
        self.attributes = record.facts.attributes.values
        self.restricted = record.facts.history?.time
        self.usesLeft = record.restrictions.maxUses.map { max($0 - record.facts.uses, 0) }
        self.pinAttemptsLeft = record.facts.pin?.attemptsLeft
        self.leaseSecondsLeft = leaseSecondsLeft
    }

    /// What a listing says of a row whose tag is wrong: enough to recognise it and delete it, and no public key or
    /// policy that someone might rely on.
    init(damaged row: RecordRow, _ deviceKey: DeviceKey) {
        let unknown = "unknown"
        let claimed: KeyFacts? =
            switch row.claimedFacts(deviceKey)?.content {
            case .key(let key): key
            case .secret, nil: nil
            }
        self.init(
            alias: row.alias, owner: row.owner.description, id: "",
            algorithm: claimed?.type.term ?? Algorithm(rawValue: unknown),
            purpose: claimed?.purpose.term ?? Purpose(rawValue: unknown),
            securityLevel: claimed?.level.term ?? SecurityLevel(rawValue: unknown), publicKey: nil,
            policy: Policy(accessibility: .always), origin: claimed?.origin.term ?? Origin(rawValue: unknown),
            created: 0)
        invalidated = true
    }
}
