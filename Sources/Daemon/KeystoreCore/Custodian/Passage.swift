import KeystoreAPI
import KeystoreCryptography
import KeystorePOSIX
import SecretMemory

/// One call's way through a key's gates.
///
/// It asks `Gate` for the next step, takes it, and asks again about the key as it is then, until nothing stands in the
/// way. What the steps yield belongs to this call alone, and goes with it.
struct Passage {
    let custodian: Custodian
    let operation: Operation
    let request: Request
    /// Nil unless the key's policy involves one.
    let user: User?
    private(set) var key: KeyRecord

    /// What the PIN's guard released.
    private var pinSecret: SecretBytes?
    private var approval: Approval?
    private var hasAskedToUnlock: Bool = false
    private(set) var wasApproved: Bool = false

    init(to key: KeyRecord, _ operation: Operation, for request: Request, in custodian: Custodian) throws {
        guard request.pin == nil || key.facts.pin != nil else {
            throw KeystoreError.invalidParameter(parameter: "pin", reason: "was given for a key that has none")
        }
        (self.custodian, self.operation, self.request, self.key) = (custodian, operation, request, key)
        user = try key.facts.policy.needsUser ? key.name.owner.uid.map(custodian.users.user) : nil
    }

    private var store: Store { custodian.store }

    private var grantName: User.Grant.Name {
        User.Grant.Name(caller: request.caller.owner, key: key.name, keyID: key.facts.id)
    }

    mutating func run<Result>(_ work: KeyWork<Result>) throws -> Result {
        // Any lock from here on ends the call, even if the user has unlocked again by the time that it would finish.
        let epoch: UInt64 = user?.snapshot.epoch ?? 0
        while true {
            let grant: User.Grant? = key.facts.policy.authentication == nil ? nil : user?.grant(grantName)
            let leaseLeft: Int? = try key.facts.policy.lease.map {
                try custodian.leases.secondsLeft(of: $0, for: key.name.owner, isUse: true)
            }
            let situation: Gate.Situation = Gate.Situation(
                time: custodian.host.time.wall, lock: user?.snapshot.lock, hasLiveLease: leaseLeft ?? 0 > 0,
                hasProvedPin: pinSecret != nil,
                isApproved: wasApproved || grant != nil, hasFingersLeft: user?.snapshot.hasFingersLeft ?? false)
            switch try Gate.nextStep(to: operation, with: key, in: situation) {
            case .unlock:
                guard !hasAskedToUnlock else { throw KeystoreError.deviceLocked }
                hasAskedToUnlock = true
                try askToUnlock(in: epoch)
            case .provePin: pinSecret = try provePin()
            case .approve(let methods):
                approval = try askForApproval(by: methods, in: epoch)
                wasApproved = true
            case .proceed:
                guard let user, key.facts.policy.yieldsToLock else {
                    return try operate(work, situation, nil, request.turn, epoch)
                }
                let turn: Turn = Turn(owner: request.caller.owner) { [wanted = request.turn.isWanted] in
                    user.snapshot.epoch == epoch && wanted()
                }
                do {
                    return try user.during(epoch) { [users = custodian.users] in
                        defer { if user.snapshot.epoch != epoch { users.closeKeys(of: user) } }
                        return try operate(work, situation, grant, turn, epoch)
                    }
                } catch KeystoreError.cancelled where user.snapshot.epoch != epoch {
                    throw KeystoreError.deviceLocked
                }
            }
            key = try store.latest(key)
        }
    }

    private mutating func operate<Result>(
        _ work: KeyWork<Result>, _ situation: Gate.Situation, _ grant: User.Grant?, _ turn: Turn, _ epoch: UInt64
    ) throws -> Result {
        let opened: any OpenKey = try open(grant, epoch)
        let isCounted: Bool = key.facts.policy.maxUses != nil && operation.spendsUse(of: key.facts)
        if isCounted {
            try store.change(key) { key in
                // Under the store's lock, so that parallel calls cannot share the last use.
                _ = try Gate.nextStep(to: operation, with: key, in: situation)
                if operation == .seal { try Gate.checkCanUnsealLater(with: key, at: situation.time) }
                key.facts.uses += 1
            }
        }
        do {
            let result = try work(opened, turn)
            // A lock does not wait for a slow TPM, so what that gives afterwards is withheld.
            if key.facts.policy.yieldsToLock, user?.snapshot.epoch != epoch { throw KeystoreError.deviceLocked }
            return result
        } catch let error as KeystoreError {
            // Only a failure to unseal is an answer that the key gave.
            if isCounted, error != .unsealFailed { try? store.change(key) { $0.facts.uses -= 1 } }
            if case .platformStateChanged = error { throw KeystoreError.platformStateChanged(alias: key.alias) }
            throw error
        }
    }

    private mutating func open(_ grant: User.Grant?, _ epoch: UInt64) throws -> any OpenKey {
        let facts: KeyFacts = key.facts
        // A key that asks for anything at each use is opened for that use alone.
        let isKept: Bool = facts.pin == nil && facts.policy.authentication == nil
        if isKept, let opened = store.cache.opened(key) { return opened }
        do {
            let inner: SecretBytes =
                try grant?.secret ?? custodian.removeOuterLayers(of: key, passcodeKey: approval.take()?.passcodeKey)
            if wasApproved, let seconds = facts.policy.authentication?.validSeconds, seconds > 0 {
                let expiry: Duration = custodian.host.time.sinceBoot + .seconds(seconds)
                try user?.add(User.Grant(expiry: expiry, secret: inner), as: grantName, in: epoch)
                // A deletion just before would have missed it.
                if (try? store.latest(key)) == nil { user?.dropGrants { [grantName] in $0 == grantName } }
            }
            let material: KeyMaterial = KeyMaterial(
                secret: try facts.removingPinLayer(from: inner, strong: pinSecret), publicKey: facts.publicKey)
            if facts.lacksPCRPolicy { custodian.recordPCRPolicy(of: key, from: material.secret) }
            let opened: any OpenKey = try custodian.engine(for: facts.algorithm, at: facts.securityLevel).engine.open(
                material, as: facts.kind)
            return isKept ? store.cache.keep(opened, for: key) : opened
        } catch CryptographyError.notAuthentic {
            // The record is authentic, but belongs with another record of its user than the one that is there.
            throw KeystoreError.keyInvalidated(alias: key.alias, reason: .damaged)
        }
    }
}
