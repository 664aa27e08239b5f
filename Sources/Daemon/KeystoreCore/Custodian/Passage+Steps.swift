import KeystoreAPI
import KeystorePOSIX
import SecretMemory

/// The steps that need something of a person.
extension Passage {
    /// When the screen is unlocked and the keystore is not, a prompter asks for the passcode.
    func askToUnlock(in epoch: UInt64) throws {
        guard let user, !custodian.users.seats.isScreenLocked(user.uid), custodian.takesPasscode(user) else {
            throw KeystoreError.deviceLocked
        }
        do {
            _ = try ask(user, to: nil, by: [.passcode], through: [:], in: epoch)
        } catch KeystoreError.authenticationRequired, KeystoreError.authenticationFailed {
            throw KeystoreError.deviceLocked
        }
    }

    func provePin() throws -> SecretBytes {
        guard let pin = request.pin else { throw KeystoreError.pinRequired(alias: key.alias) }
        return try custodian.guessing.pass(as: GuardHolder(key.name)) {
            let latest: KeyRecord = try custodian.store.latest(key)
            try Gate.checkFitness(of: latest, for: operation)
            guard let record = latest.facts.pin else {
                throw KeystoreError.keyInvalidated(alias: key.alias, reason: .damaged)
            }
            let outcome: Guards.Outcome = try custodian.guards.test(pin, against: record, request.turn) { changed in
                try custodian.store.change(key) { $0.facts.pin = changed }
            }
            switch outcome {
            case .opened(let strong): return strong
            case .wrong(let attemptsLeft):
                if attemptsLeft == 0 { _ = try invalidate(.pinAttemptsSpent) }
                throw KeystoreError.wrongPin(attemptsLeft: attemptsLeft)
            case .spent: throw try invalidate(.pinAttemptsSpent)
            case .lost: throw try invalidate(.guardLost)
            }
        }
    }

    func askForApproval(by methods: [AuthenticationMethod], in epoch: UInt64) throws -> Approval {
        guard let user else { throw KeystoreError.authenticationRequired(methods: methods) }
        var authenticators: [AuthenticationMethod: any Authenticator] = [:]
        var remaining: [AuthenticationMethod] = methods
        if let prints = key.facts.prints, let present = custodian.host.fingerprints.digestOfPrints(of: user.uid) {
            if present == prints {
                authenticators[.fingerprint] = FingerCheck(
                    reader: custodian.host.fingerprints, digest: prints, user: user)
            } else {
                remaining.removeAll { $0 == .fingerprint }
                guard key.facts.methods != [.fingerprint] else { throw try invalidate(.fingerprintsChanged) }
                try custodian.store.change(key) { $0.facts.prints = nil }
            }
        }
        // polkit judges the calling process, and approves root's without asking.
        if request.caller.uid == user.uid, user.uid != 0 { authenticators[.polkit] = custodian.host.polkit }
        let open: [AuthenticationMethod] = remaining.filter {
            $0 == .passcode ? custodian.takesPasscode(user) : authenticators[$0] != nil
        }
        return try ask(user, to: operation, by: open, wanted: remaining, through: authenticators, in: epoch)
    }

    private func ask(
        _ user: User, to operation: Operation?, by methods: [AuthenticationMethod], wanted: [AuthenticationMethod] = [],
        through authenticators: [AuthenticationMethod: any Authenticator], in epoch: UInt64
    ) throws -> Approval {
        let entry: PromptBoard.Entry = try PromptBoard.Entry(request, key: key, operation: operation, epoch: epoch)
        return try Asking(entry, of: user, wanted: wanted).ask(by: methods, through: authenticators) {
            _ = try custodian.store.latest(key)
            let now: User.Snapshot = user.snapshot
            guard now.epoch == epoch else { throw KeystoreError.deviceLocked }
            if now.lock == .unlocked { user.prompts.endUnlockPrompts() }
        }
    }

    /// Erases the key's secret and frees its guard. Returns the error that says so.
    private func invalidate(_ reason: InvalidationReason) throws -> KeystoreError {
        try custodian.store.write(for: key.name.owner) { tables in
            var latest: KeyRecord = try tables.latest(key)
            latest.facts.invalidation = reason
            latest.facts.pin = latest.facts.pin.map {
                reason == .fingerprintsChanged ? $0 : $0.with(failures: $0.limit, at: custodian.host.time)
            }
            latest.secret = []
            try tables.update(latest)
            try tables.releaseGuard(of: GuardHolder(key.name))
            tables.dropOldPages()
        }
        user?.dropGrants { $0.key == key.name }
        custodian.guards.collect()
        return .keyInvalidated(alias: key.alias, reason: reason)
    }
}

/// Asks for a finger, and counts the wrong ones against the user.
private struct FingerCheck: Authenticator {
    let reader: any FingerprintReader
    /// A match counts only if the prints are still these, so that a finger enrolled during the prompt is no use.
    let digest: [UInt8]
    let user: User

    func ask(_ question: Question, cancel: Descriptor) -> Verdict {
        let verdict = reader.ask(question, cancel: cancel, mismatch: user.countWrongFinger)
        guard verdict == .approved else { return verdict }
        return reader.digestOfPrints(of: question.uid) == digest && user.acceptFinger() ? .approved : .unavailable
    }
}
