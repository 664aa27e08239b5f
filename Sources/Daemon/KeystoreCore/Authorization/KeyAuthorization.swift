import KeystoreAPI

/// The part of an operation that needs the key, and so runs only after the gates.
typealias KeyWork<Result> = (any OpenKey, Requester) throws -> Result

/// What is left to do once an operation has checked its input against the record.
enum KeyJob<Result> {
    /// Anyone with the public key could have done it, so no gate stands before it.
    case done(Result)
    case withOpenKey(KeyWork<Result>)
    /// It changes the record, so a lock neither waits for it nor withholds its result.
    case withSecret((UnwrappedSecret) throws -> Result)
    /// It gets a named secret's values, and the record as it was when they were unwrapped.
    case withValues((InnerSecrets, GatedRecord) throws -> Result)
}

/// Ends a use that was to be made at once or not at all. It is no refusal, and so no event.
struct WouldWait: Error {}

/// The only way to an open key, or to a secret's value: find its record, ask `Gate`, take the step that it names, ask again, count the use, audit.
///
/// As a struct, it would cost each signature a copy of all its parts.
final class KeyAuthorization: Sendable {
    let store: OpenStore
    let users: Users
    let leases: Leases
    let steps: GateSteps
    let opener: KeyOpener
    let audit: Audit
    let useTimes: UseTimes
    let settings: Settings
    let time: any TimeSource

    init(
        store: OpenStore, users: Users, leases: Leases, steps: GateSteps, opener: KeyOpener, audit: Audit,
        useTimes: UseTimes, settings: Settings, time: any TimeSource
    ) {
        self.store = store
        self.users = users
        self.leases = leases
        self.steps = steps
        self.opener = opener
        self.audit = audit
        self.useTimes = useTimes
        self.settings = settings
        self.time = time
    }

    /// `prepare` checks the input and does what it can without the key, before anyone is asked for anything.
    func withKey<Result>(
        _ use: KeyUse, for operation: Operation, in call: Call, prepare: (GatedRecord) throws -> KeyJob<Result>
    ) throws -> Result {
        let owner = use.owner ?? call.caller.owner
        let subject = Audit.Subject(Audit.Action(operation), use.alias, of: owner, by: call.caller)
        return try audit.recordingRefusal(of: subject) {
            try Gate.checkUse(operation, by: call.caller, of: owner, under: settings.current.requirements(for: owner))
            while true {
                let name = RecordName(owner: owner, alias: use.alias, kind: RecordKind(usedBy: operation))
                let record = try store.record(name).expecting(id: use.keyID)
                try Gate.checkFitness(of: record, for: operation)
                do {
                    let (result, attempt) = try perform(prepare(record), as: operation, use, with: record, in: call)
                    audit.recordUse(subject, operation, of: record, after: attempt)
                    if Gate.isUse(operation) {
                        useTimes.noteUse(of: record)
                        if let attempt, record.facts.attributes.asksForNotices { announce(attempt) }
                    }
                    return result
                } catch is PolicyChanged {
                    // The call begins again, under the new policy or with the new value.
                }
            }
        }
    }

    private func announce(_ attempt: Attempt) {
        guard let uid = attempt.record.owner.uid, let user = try? users.user(uid) else { return }
        user.prompts.tell(ofUse: Prompt(id: "", about: attempt, to: attempt.operation), by: attempt.call.caller)
    }

    /// The attempt is nil if no gate was passed.
    private func perform<Result>(
        _ job: KeyJob<Result>, as operation: Operation, _ use: KeyUse, with record: GatedRecord, in call: Call
    ) throws -> (Result, Attempt?) {
        func begin() throws -> Attempt {
            Attempt(operation, use, with: record, of: try Gate.user(of: record).map(users.user), in: call)
        }
        switch job {
        case .done(let result): return (result, nil)
        case .withOpenKey(let work):
            try Gate.checkPin(isGiven: use.pin != nil, for: record)
            let attempt = try begin()
            let result = try passGates(attempt) { permit, grant, situation, requester in
                let key = try opener.open(attempt, grant: grant, permit)
                return try countingUse(if: permit.spendsUse, attempt, situation) {
                    let result = try work(key, requester)
                    // A lock does not wait for a slow TPM, so what that gives afterwards is withheld.
                    if permit.endsAtLock, attempt.hasLockedSince { throw KeystoreError.deviceLocked }
                    return result
                }
            }
            return (result, attempt)
        case .withSecret(let work):
            let attempt = try begin()
            return (try work(passGates(attempt) { permit, _, _, _ in try opener.unwrap(attempt, permit) }), attempt)
        case .withValues(let work):
            let attempt = try begin()
            let values = try passGates(attempt) { permit, grant, _, _ in
                let values = try opener.values(attempt, grant: grant, permit)
                if permit.endsAtLock, attempt.hasLockedSince { throw KeystoreError.deviceLocked }
                return values
            }
            return (try work(values, attempt.record), attempt)
        }
    }

    /// A step may take a minute, so after each one the gate is asked about the record as it is then.
    private func passGates<Result>(
        _ attempt: Attempt, then proceed: (Permit, User.Grant?, Gate.Situation, Requester) throws -> Result
    ) throws -> Result {
        defer { attempt.finish() }
        while true {
            let grant = attempt.approvalSeconds > 0 ? attempt.user?.grant(attempt.grantName) : nil
            let situation = try situation(of: attempt, hasGrant: grant != nil)
            let step = try Gate.nextStep(to: attempt.operation, with: attempt.record, in: situation)
            if attempt.use.isAtOnce, try !Gate.isImmediate(step, with: attempt.record.key) { throw WouldWait() }
            switch step {
            case .unlock: try steps.askToUnlock(attempt)
            case .provePin: try steps.provePin(attempt)
            case .approve(let methods): try steps.askForApproval(by: methods, attempt)
            case .proceed(let permit):
                return try endingAtLock(if: permit.endsAtLock, attempt) { try proceed(permit, grant, situation, $0) }
            }
            attempt.record = try store.latest(attempt.record)
        }
    }

    private func situation(of attempt: Attempt, hasGrant: Bool) throws -> Gate.Situation {
        let leaseLeft = try attempt.record.restrictions.lease.map {
            try leases.secondsLeft(of: $0, for: attempt.record.owner, isUse: true)
        }
        let user = attempt.user?.snapshot
        return Gate.Situation(
            time: time.wall, lock: user?.lock, hasLiveLease: leaseLeft ?? 0 > 0,
            hasProvedPin: attempt.pinSecret != nil, isApproved: attempt.approvedBy != nil || hasGrant,
            hasFingersLeft: user?.hasFingersLeft ?? false)
    }

    /// Runs `use` so that a lock waits for it, and cancels what it still has queued.
    private func endingAtLock<Result>(if endsAtLock: Bool, _ attempt: Attempt, _ use: (Requester) throws -> Result)
        throws
        -> Result
    {
        guard endsAtLock, let user = attempt.user else { return try use(attempt.call.requester) }
        attempt.call.lockWatch?.watch(user, since: attempt.epoch)
        let cancellation = attempt.call.cancellation.or { [epoch = attempt.epoch] in user.snapshot.epoch != epoch }
        do {
            return try user.during(attempt.epoch) {
                defer { if attempt.hasLockedSince { users.closeKeys(of: user) } }
                return try use(Requester(owner: attempt.call.caller.owner, cancellation: cancellation))
            }
        } catch KeystoreError.cancelled where attempt.hasLockedSince {
            throw KeystoreError.deviceLocked
        }
    }

    /// A use is on disk before it is made, so that no crash gives it back.
    private func countingUse<Result>(
        if isCounted: Bool, _ attempt: Attempt, _ situation: Gate.Situation, _ use: () throws -> Result
    ) throws -> Result {
        if isCounted {
            try store.change(attempt.record) { record in
                try Gate.checkSpending(on: attempt.operation, with: record, in: situation)
                record.facts.uses += 1
            }
        }
        do {
            return try use()
        } catch let error as KeystoreError {
            if isCounted, Gate.refundsUse(after: error) { try? store.change(attempt.record) { $0.facts.uses -= 1 } }
            // An engine knows no alias.
            guard case .platformStateChanged = error else { throw error }
            throw KeystoreError.platformStateChanged(alias: attempt.record.alias.description)
        }
    }
}
