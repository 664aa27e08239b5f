import KeystoreAPI

/// The part of an operation that needs the key, and so runs only after the gates.
typealias KeyWork<Result> = (any OpenKey, Requester) throws -> Result

/// What is left to do once an operation has checked its input against the record.
enum KeyJob<Result> {
    /// Anyone with the public key could have done it, so no gate stands before it.
    case done(Result)
    case withOpenKey(KeyWork<Result>)
}

/// The only way to an open key: find its record, ask `Gate`, take the step that it names, ask again, count the use, audit.
struct KeyAuthorization: Sendable {
    let store: OpenStore
    let users: Users
    let leases: Leases
    let steps: GateSteps
    let opener: KeyOpener
    let audit: Audit
    let settings: Settings
    let time: any TimeSource

    /// `prepare` checks the input and does what it can without the key, before anyone is asked for anything.
    func withKey<Result>(
        _ use: KeyUse, for operation: Operation, in call: Call, prepare: (GatedRecord) throws -> KeyJob<Result>
    ) throws -> Result {
        let owner = use.owner ?? call.caller.owner
        let subject = Audit.Subject(Audit.Action(operation), use.alias, of: owner, by: call.caller)
        return try audit.recordingRefusal(of: subject) {
            try Gate.checkUse(operation, by: call.caller, of: owner, under: settings.current.requirements(for: owner))
            let record = try store.record(RecordName(owner: owner, alias: use.alias)).expecting(id: use.keyID)
            try Gate.checkFitness(of: record, for: operation)
            switch try prepare(record) {
            case .done(let result):
                audit.recordUse(subject, operation, of: record, after: nil)
                return result
            case .withOpenKey(let work):
                let attempt = try begin(operation, use, with: record, in: call)
                let result = try passGates(attempt, then: work)
                audit.recordUse(subject, operation, of: record, after: attempt)
                return result
            }
        }
    }

    private func begin(_ operation: Operation, _ use: KeyUse, with record: GatedRecord, in call: Call) throws -> Attempt
    {
        try Gate.checkPin(isGiven: use.pin != nil, for: record)
        let user = try Gate.user(of: record).map(users.user)
        return Attempt(operation, use, with: record, of: user, in: call)
    }

    /// A step may take a minute, so after each one the gate is asked about the record as it is then.
    private func passGates<Result>(_ attempt: Attempt, then work: KeyWork<Result>) throws -> Result {
        defer { attempt.finish() }
        while true {
            let grant = attempt.record.restrictions.methods.isEmpty ? nil : attempt.user?.grant(attempt.grantName)
            let situation = try situation(of: attempt, hasGrant: grant != nil)
            switch try Gate.nextStep(to: attempt.operation, with: attempt.record, in: situation) {
            case .unlock: try steps.askToUnlock(attempt)
            case .provePin: try steps.provePin(attempt)
            case .approve(let methods): try steps.askForApproval(by: methods, attempt)
            case .proceed(let permit):
                return try endingAtLock(if: permit.endsAtLock, attempt) { requester in
                    let key = try opener.open(attempt, grant: grant, permit)
                    return try countingUse(if: permit.spendsUse, attempt, situation) {
                        let result = try work(key, requester)
                        // A lock does not wait for a slow TPM, so what that gives afterwards is withheld.
                        if permit.endsAtLock, attempt.hasLockedSince { throw KeystoreError.deviceLocked }
                        return result
                    }
                }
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
