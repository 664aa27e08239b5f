import KeystoreAPI

/// Takes the steps that `Gate` names, each of which needs something of a person, and notes in the attempt what they yield.
struct GateSteps: Sendable {
    let store: OpenStore
    let users: Users
    let guards: Guards
    let approvals: Approvals
    let fingerprints: any FingerprintReader
    let time: any TimeSource

    /// A login does not wait for a slow TPM, so the first calls of its session can come while its unlock still runs.
    func askToUnlock(_ attempt: Attempt) throws {
        guard let user = attempt.user else { throw KeystoreError.deviceLocked }
        guard attempt.hasAwaitedUnlocks else {
            attempt.hasAwaitedUnlocks = true
            return try user.awaitUnlocks(asOf: attempt.epoch, attempt.call.cancellation)
        }
        try Gate.checkCanAskToUnlock(
            hasAsked: attempt.hasAskedToUnlock || !attempt.use.mayAsk, isScreenLocked: users.isScreenLocked(user),
            passcodeAttemptsLeft: users.passcodeAttemptsLeft(of: user))
        attempt.hasAskedToUnlock = true
        try approvals.askToUnlock(user, for: PromptSubject(attempt, to: nil))
        // The unlock that ended the prompt goes into the audit log first.
        try user.awaitUnlocks(asOf: attempt.epoch, attempt.call.cancellation)
    }

    func provePin(_ attempt: Attempt) throws {
        let record = attempt.record
        guard let pin = attempt.use.pin else { throw KeystoreError.pinRequired(alias: record.alias.description) }
        attempt.pinSecret = try guards.exclusively(GuardHolder(record)) {
            let latest = try store.latest(record)
            try Gate.checkValidity(of: latest)
            guard let guardRecord = latest.facts.pin else { throw record.invalidated(.damaged) }
            let outcome = try guards.test(pin, against: guardRecord, attempt.call.requester) { changed in
                try store.change(record) { $0.facts.pin = changed }
            }
            switch outcome {
            case .opened(let strong): return strong
            case .wrong(let attemptsLeft):
                if attemptsLeft == 0 { _ = try invalidate(record, .pinAttemptsSpent) }
                throw KeystoreError.wrongPin(attemptsLeft: attemptsLeft)
            case .spent: throw try invalidate(record, .pinAttemptsSpent)
            case .lost: throw try invalidate(record, .guardLost)
            }
        }
    }

    func askForApproval(by offered: [Method], _ attempt: Attempt) throws {
        guard let user = attempt.user, attempt.use.mayAsk else {
            throw KeystoreError.authenticationRequired(methods: offered.map(\.term))
        }
        var methods = offered
        let prints = Gate.judgePrints(of: attempt.record, present: fingerprints.digestOfPrints(of: user.uid))
        switch prints {
        case .unchanged, .unknown: break
        case .methodLost:
            methods.removeAll { Gate.rules(of: $0).takesFinger }
            try store.write(for: attempt.record.owner) { tables in
                var latest = try tables.latest(attempt.record)
                latest.facts.prints = nil
                try tables.update(latest)
                tables.announce(.changed, latest.name)
            }
        case .recordLost: throw try invalidate(attempt.record, .fingerprintsChanged)
        }
        let subject = try PromptSubject(attempt, to: attempt.operation)
        guard let approval = try approvals.ask(user, about: subject, by: methods, prints: prints) else { return }
        attempt.prompt = subject
        attempt.approvedBy = approval.method
        attempt.passcodeKey = approval.passcodeKey
    }

    /// Erases the record's secret and frees its guard. Returns the error that says so.
    private func invalidate(_ record: GatedRecord, _ reason: InvalidationReason) throws -> KeystoreError {
        try store.write(for: record.owner) { tables in
            var latest = try tables.latest(record)
            latest.facts.invalidation = reason
            latest.facts.pin = latest.facts.pin.map {
                reason == .fingerprintsChanged ? $0 : $0.with(failures: $0.limit, at: time)
            }
            latest.payload = []
            latest.previous = []
            try tables.update(latest)
            tables.announce(.changed, latest.name)
            try tables.releaseGuard(of: GuardHolder(record))
            tables.dropOldPages()
        }
        record.owner.uid.flatMap(users.ifInMemory)?.dropGrants { $0.record == record.id }
        guards.collect()
        return record.invalidated(reason)
    }
}
