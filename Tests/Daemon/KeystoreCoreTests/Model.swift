import KeystoreAPI

/// What the manual says of one user and their keys, with no cryptography, storage or threads.
struct Model {
    static let delays = [30, 60]

    struct Counter {
        let limit: Int
        var failures = 0
        var failedAt = 0

        /// Nil for a right guess.
        mutating func guess(isRight: Bool, at now: Int, wrong: (Int) -> KeystoreError) -> KeystoreError? {
            let wait = failures < 5 ? 0 : failedAt + Model.delays[min(failures - 5, 1)] - now
            if wait > 0 { return .throttled(retrySeconds: wait) }
            (failures, failedAt) = (isRight ? 0 : failures + 1, now)
            return isRight ? nil : wrong(limit - failures)
        }
    }

    struct Entry {
        let key: Key
        var uses = 0
        var pin: Counter?
        var approvedUntil = 0
    }

    /// What the user does if asked during a call.
    enum Person: CaseIterable { case absent, approves, refuses, mistypes }

    var wall = 1_000_000
    var sinceBoot = 100
    var keys: [String: Entry] = [:]
    var passcode: Counter?
    var isLocked = false
    var wasUnlocked = true
    var isScreenLocked = false

    mutating func lock() {
        isLocked = true
        for alias in keys.keys { keys[alias]?.approvedUntil = 0 }
    }

    mutating func unlock() { (isLocked, wasUnlocked, isScreenLocked) = (false, true, false) }

    mutating func restart(rebooting: Bool) {
        let staysLocked = passcode != nil || isLocked && !rebooting
        lock()
        (isLocked, wasUnlocked, isScreenLocked) = (staysLocked, passcode == nil, false)
        guard rebooting else { return }
        sinceBoot = 10
        passcode?.failedAt = 0
        for alias in keys.keys { keys[alias]?.pin?.failedAt = 0 }
    }

    mutating func provePasscode(isRight: Bool) -> KeystoreError? {
        guard var counter = passcode else { return .passcodeNotSet }
        guard counter.failures < counter.limit else { return .passcodeBlocked }
        defer { passcode = counter }
        return counter.guess(isRight: isRight, at: sinceBoot, wrong: KeystoreError.wrongPasscode)
    }

    mutating func sign(_ alias: String, pinIsRight: Bool?, _ person: Person) -> KeystoreError? {
        guard var entry = keys[alias] else { return .keyNotFound(alias: alias) }
        defer { keys[alias] = entry }
        let policy = entry.key.policy
        if let pin = entry.pin, pin.failures == pin.limit {
            return .keyInvalidated(alias: alias, reason: .pinAttemptsSpent)
        }
        if wall < policy.notBefore ?? 0 || wall > policy.notAfter ?? .max { return .keyNotValidNow(alias: alias) }
        if entry.uses == policy.maxUses { return .keyUsedUp(alias: alias) }
        if policy.accessibility == .whenUnlocked && isLocked
            || policy.accessibility == .afterFirstUnlock && !wasUnlocked
        {
            guard !isScreenLocked, promptForPasscode(person) == true else { return .deviceLocked }
            unlock()
        }
        if entry.pin != nil {
            guard let pinIsRight else { return .pinRequired(alias: alias) }
            if let error = entry.pin?.guess(isRight: pinIsRight, at: sinceBoot, wrong: KeystoreError.wrongPin) {
                return error
            }
        }
        if let authentication = policy.authentication, sinceBoot >= entry.approvedUntil {
            let answer =
                authentication.methods == [.passcode]
                ? promptForPasscode(person) : person == .absent ? nil : person == .approves
            guard let answer else { return .authenticationRequired(methods: authentication.methods) }
            guard answer else { return .authenticationFailed(reason: .refused) }
            entry.approvedUntil = sinceBoot + authentication.validSeconds
        }
        entry.uses += 1
        return nil
    }

    /// Nil if nobody can be asked.
    private mutating func promptForPasscode(_ person: Person) -> Bool? {
        guard person != .absent, let counter = passcode, counter.failures < counter.limit else { return nil }
        return person != .refuses && provePasscode(isRight: person == .approves) == nil
    }
}
