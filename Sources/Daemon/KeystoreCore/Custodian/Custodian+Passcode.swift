import KeystoreAPI
import KeystoreCryptography
import SecretMemory

/// A new passcode, and the right to set it.
package struct PasscodeChange: Sendable {
    package enum Proof: Sendable {
        case passcode(WeakSecret)
        case recoveryCode(RecoveryCode)
    }

    let passcode: WeakSecret
    /// Nil for a first passcode.
    let proof: Proof?
    let renewsRecoveryCode: Bool
    let requireTPMGuard: Bool
    let isLoginPassword: Bool

    package init(
        to passcode: WeakSecret, proof: Proof?, newRecoveryCode: Bool = false, requireTPMGuard: Bool = false,
        isLoginPassword: Bool = false
    )
        throws(KeystoreError)
    {
        try passcode.checkLength(atLeast: Limits.shortestPasscode, as: "passcode")
        (self.passcode, self.proof, self.requireTPMGuard) = (passcode, proof, requireTPMGuard)
        self.isLoginPassword = isLoginPassword
        if case .passcode = proof { renewsRecoveryCode = newRecoveryCode } else { renewsRecoveryCode = true }
    }

    fileprivate var operation: String {
        if case .recoveryCode = proof { "recover" } else { "setPasscode" }
    }
}

/// Proving, setting and changing a passcode.
extension Custodian {
    /// Leaves the user unlocked, unless a lock came meanwhile. Returns the recovery code if it is a new one.
    package func setPasscode(_ change: PasscodeChange, for request: Request) throws -> RecoveryCode? {
        try audit.watch(change.operation, nil, for: request, kind: .passcode) {
            let (user, epoch) = try userAndEpoch(of: request)
            guard request.connection != nil || !change.renewsRecoveryCode else {
                throw KeystoreError.invalidParameter(parameter: "oneway", reason: "would lose the new recovery code")
            }
            return try withPasscode(of: user) {
                let proven = try userSecret(by: change.proof, of: user, request.turn)
                let (code, secret) = try replacePasscode(of: user, holding: proven, change, for: request)
                try? unlock(user, with: secret, asOf: epoch)
                return code
            }
        }
    }

    /// Moves the user's keys to a new user secret, so that no earlier passcode or recovery code opens a later key, even
    /// with an older copy of the store. `proven` is the old secret, or nil for a first passcode. Call it inside
    /// `withPasscode`.
    func replacePasscode(of user: User, holding proven: UserSecret?, _ change: PasscodeChange, for request: Request)
        throws -> (RecoveryCode?, UserSecret)
    {
        let code: RecoveryCode? = change.renewsRecoveryCode ? try .random() : nil
        let holder = GuardHolder(owner: .user(user.uid), alias: nil)
        let account = try accounts.claim(for: holder.owner)
        return try guards.make(
            for: holder, after: holder, secret: change.passcode, limit: Limits.attempts,
            requireTPM: change.requireTPMGuard, request.turn
        ) { tables, guardRecord, strong in
            // A recovery code that nobody receives would replace one that somebody has.
            guard !request.isAbandoned else { throw KeystoreError.cancelled }
            let old = try tables.user(user.uid)
            let oldSecret = try proven ?? old?.unprotectedSecret(store.deviceKey)
            let (secret, recovery) = try succeed(oldSecret, old?.passcode?.recovery, of: user.uid, with: code)
            let new = try UserRecord(
                uid: user.uid, secret,
                passcode: UserRecord.Passcode(
                    guardRecord: guardRecord, recovery: recovery, login: change.isLoginPassword ? .active : nil),
                strong: strong, deviceKey: store.deviceKey)
            if let oldSecret, recovery.recipient != nil { try rewrapKeys(from: oldSecret, to: new, in: tables) }
            try tables.save(new)
            try account.record(in: tables)
            tables.dropOldPages()
            tables.afterCommit { user.adopt(secret) }
            return (code, secret)
        }
    }

    /// The next user secret and its copy. The secret stays only as long as a recovery code from format 1 does.
    private func succeed(_ secret: UserSecret?, _ copy: RecoveryCopy?, of uid: UInt32, with code: RecoveryCode?) throws
        -> (UserSecret, RecoveryCopy)
    {
        if let recipient = try code.map({ try RecoveryCopy.recipient(of: $0, store.deviceKey) }) ?? copy?.recipient {
            let next = try UserSecret.random()
            return (next, try RecoveryCopy(next, of: uid, for: recipient))
        }
        guard let secret, let copy else { throw KeystoreError.passcodeNotSet }
        return (secret, copy)
    }

    /// Lets one thread at a time guess at the user's passcode or change it.
    func withPasscode<Result>(of user: User, _ body: () throws -> Result) rethrows -> Result {
        try guessing.pass(as: GuardHolder(owner: .user(user.uid), alias: nil), body)
    }

    /// Spends an attempt unless the passcode is right. Call it inside `withPasscode`.
    func prove(_ passcode: WeakSecret, of user: User, _ turn: Turn, isLogin: Bool = false) throws -> UserSecret {
        let owner: Owner = .user(user.uid)
        guard var record = try store.read(for: owner, { try $0.user(user.uid) }),
            let guardRecord = record.passcode?.guardRecord
        else {
            throw KeystoreError.passcodeNotSet
        }
        func save(_ changed: GuardRecord) throws {
            record.passcode?.guardRecord = changed
            // In the same write as the count, before the guess, so that no fault lets a login spend a second attempt.
            if changed.failures == 0 || isLogin, record.passcode?.login != nil {
                record.passcode?.login = changed.failures == 0 ? .active : .paused
            }
            try store.write(for: owner) { try $0.save(record) }
        }
        switch try guards.test(passcode, against: guardRecord, countingFirst: isLogin, turn, save: save) {
        case .opened(let strong):
            user.forgetWrongFingers()
            return try record.secret(strong: strong, store.deviceKey)
        case .wrong(let attemptsLeft): throw KeystoreError.wrongPasscode(attemptsLeft: attemptsLeft)
        case .spent, .lost:
            if guardRecord.attemptsLeft > 0 { try save(guardRecord.with(failures: guardRecord.limit, at: host.time)) }
            throw KeystoreError.passcodeBlocked
        }
    }

    /// Nil for a first passcode.
    private func userSecret(by proof: PasscodeChange.Proof?, of user: User, _ turn: Turn) throws -> UserSecret? {
        switch (proof, try passcode(of: user)) {
        case (nil, nil): return nil
        case (nil, _?):
            throw KeystoreError.invalidParameter(
                parameter: "current", reason: "or recoveryCode is needed, since a passcode is set")
        case (_?, nil): throw KeystoreError.passcodeNotSet
        case (.passcode(let current)?, _?): return try prove(current, of: user, turn)
        case (.recoveryCode(let code)?, let passcode?):
            return try passcode.recovery.open(with: code, of: user.uid, store.deviceKey)
        }
    }
}
