import Cryptography
import Database
import KeystoreAPI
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
            let user: User = try user(of: request)
            let epoch: UInt64 = user.snapshot.epoch
            guard request.connection != nil || !change.renewsRecoveryCode else {
                throw KeystoreError.invalidParameter(parameter: "oneway", reason: "would lose the new recovery code")
            }
            return try withPasscode(of: user) {
                let secret: UserSecret = try userSecret(by: change.proof, of: user, request.turn)
                return try replacePasscode(of: user, holding: secret, change, asOf: epoch, for: request)
            }
        }
    }

    /// Call it inside `withPasscode`.
    func replacePasscode(
        of user: User, holding secret: UserSecret, _ change: PasscodeChange, asOf epoch: UInt64, for request: Request
    ) throws -> RecoveryCode? {
        let code: RecoveryCode? = change.renewsRecoveryCode ? try .random() : nil
        try guards.make(
            for: GuardHolder(owner: .user(user.uid), alias: nil), secret: change.passcode,
            limit: Limits.attempts, requireTPM: change.requireTPMGuard, request.turn
        ) { tables, guardRecord, strong in
            // A recovery code that nobody receives would replace one that somebody has.
            guard !request.isAbandoned else { throw KeystoreError.cancelled }
            let old: UserRecord? = try tables.user(user.uid)
            let recovery: [UInt8] =
                try code.map {
                    try UserRecord.wrap(secret, of: user.uid, under: $0.symbols, deviceKey: store.deviceKey)
                }
                ?? old?.passcode?.recovery ?? []
            let new: UserRecord = try UserRecord(
                uid: user.uid, secret,
                passcode: UserRecord.Passcode(
                    guardRecord: guardRecord, recovery: recovery, login: change.isLoginPassword ? .active : nil),
                strong: strong,
                deviceKey: store.deviceKey)
            if let unprotected = try old?.unprotectedSecret(store.deviceKey) {
                try rewrapKeys(from: unprotected, to: new, in: tables)
            }
            try tables.save(new)
            try tables.eraseOldRows(of: "users")
            tables.afterCommit {
                if change.proof == nil { user.restart(hasPasscode: true, as: nil) }
                guard (try? self.unlock(user, with: secret, asOf: epoch)) == nil, change.proof == nil else {
                    return
                }
                // A lock came first, so the new classes have never been open.
                user.restart(hasPasscode: true, as: .neverUnlocked)
                self.store.cache.closeKeys { $0.name.owner.uid == user.uid }
            }
        }
        return code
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
        case .opened(let strong): return try record.secret(strong: strong, store.deviceKey)
        case .wrong(let attemptsLeft): throw KeystoreError.wrongPasscode(attemptsLeft: attemptsLeft)
        case .spent, .lost:
            if guardRecord.attemptsLeft > 0 { try save(guardRecord.with(failures: guardRecord.limit, at: host.time)) }
            throw KeystoreError.passcodeBlocked
        }
    }

    /// A first passcode gets a new secret, since the old one lay on the disk under the device key alone.
    private func userSecret(by proof: PasscodeChange.Proof?, of user: User, _ turn: Turn) throws -> UserSecret {
        let record: UserRecord? = try store.read(for: .user(user.uid)) { try $0.user(user.uid) }
        switch (proof, record?.passcode == nil ? nil : record) {
        case (nil, nil): return try .random()
        case (nil, _?):
            throw KeystoreError.invalidParameter(
                parameter: "current", reason: "or recoveryCode is needed, since a passcode is set")
        case (_?, nil): throw KeystoreError.passcodeNotSet
        case (.passcode(let current)?, _?): return try prove(current, of: user, turn)
        case (.recoveryCode(let code)?, let record?): return try record.secret(recoveryCode: code, store.deviceKey)
        }
    }

    private func rewrapKeys(from old: UserSecret, to user: UserRecord, in tables: Tables) throws {
        let oldKeys: [KeyClass: PrivateKey] = try KeyClass.allCases.reduce(into: [:]) { $0[$1] = try old.key(of: $1) }
        var hasRewrapped: Bool = false
        try tables.forEachKey(of: .user(user.uid)) { key in
            guard !key.facts.classes.isEmpty else { return }
            let inner: SecretBytes
            do {
                inner = try key.facts.removingOuterLayers(from: key.secret, deviceKey: store.deviceKey) {
                    try oldKeys[$0] ?? old.key(of: $0)
                }
            } catch CryptographyError.notAuthentic {
                // It did not open before either.
                return
            }
            var key: KeyRecord = key
            key.secret = try key.facts.addingOuterLayers(to: inner, deviceKey: store.deviceKey, user: user)
            try tables.update(key)
            hasRewrapped = true
        }
        if hasRewrapped { try tables.eraseOldRows(of: "keys") }
    }
}
