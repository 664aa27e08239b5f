import KeystoreAPI
import KeystoreCryptography
import SecretMemory

/// Setting, changing and recovering a passcode.
extension Passcodes {
    /// Leaves the user unlocked, unless a lock came meanwhile. Returns the recovery code if it is a new one.
    package func set(_ request: SetPasscodeRequest, in call: Call) throws -> RecoveryCode? {
        let owner = request.owner ?? call.caller.owner
        let action: Audit.Action = if case .recoveryCode = request.proof { .recover } else { .setPasscode }
        let subject = Audit.Subject(action, nil, of: owner, by: call.caller)
        return try audit.recordingRefusal(of: subject) {
            let (user, epoch) = try users.userAndEpoch(Gate.user(owner, for: call.caller))
            let new = try Gate.newPasscode(for: request, wantsReply: call.wantsReply)
            return try guessing(for: user) {
                let proven = try userSecret(by: request.proof, of: user, call.requester)
                let (code, secret) = try replacePasscode(of: user, holding: proven, with: new, in: call)
                try? users.unlock(user, with: secret, asOf: epoch)
                audit.recordSuccess(of: subject)
                return code
            }
        }
    }

    /// Moves the user's records to a new user secret, so that no earlier passcode or recovery code opens a later one,
    /// even with an older copy of the store. `proven` is the old secret, or nil for a first passcode. Call it inside
    /// `guessing`.
    func replacePasscode(of user: User, holding proven: UserSecret?, with new: NewPasscode, in call: Call) throws
        -> (RecoveryCode?, UserSecret)
    {
        let code = new.renewsRecoveryCode ? try RecoveryCode.random() : nil
        let holder = GuardHolder(user)
        let claim = try claims.claim(for: holder.owner)
        return try guards.make(
            for: holder, after: holder, secret: new.passcode, limit: Limits.attempts, requireTPM: new.requireTPMGuard,
            call.requester
        ) { tables, guardRecord, strong in
            // A recovery code that nobody receives would replace one that somebody has.
            guard !call.cancellation.isCancelled else { throw KeystoreError.cancelled }
            let old = try tables.user(user.uid)
            let oldSecret = try proven ?? old?.unprotectedSecret(store.deviceKey)
            let (secret, recovery) = try succeed(oldSecret, old?.passcode?.recovery, of: user.uid, with: code)
            let record = try UserRecord(
                uid: user.uid, secret,
                passcode: UserRecord.Passcode(
                    guardRecord: guardRecord, recovery: recovery, login: new.isLoginPassword ? .active : nil),
                strong: strong, deviceKey: store.deviceKey)
            if let oldSecret, recovery.recipient != nil { try rewrapRecords(from: oldSecret, to: record, in: tables) }
            try tables.save(record)
            try claim.record(in: tables)
            tables.dropOldPages()
            tables.afterCommit { user.adopt(secret) }
            return (code, secret)
        }
    }

    /// Nil for a first passcode.
    private func userSecret(by proof: SetPasscodeRequest.Proof?, of user: User, _ requester: Requester) throws
        -> UserSecret?
    {
        let passcode = try users.passcode(of: user.uid)
        try Gate.checkPasscodeChange(isProofGiven: proof != nil, hasPasscode: passcode != nil)
        return switch proof {
        case nil: nil
        case .passcode(let current): try prove(current, of: user, requester)
        case .recoveryCode(let code): try passcode?.recovery.open(with: code, of: user.uid, store.deviceKey)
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

    private func rewrapRecords(from old: UserSecret, to user: UserRecord, in tables: Tables) throws {
        let oldKeys = try KeyClass.allCases.reduce(into: [:]) { $0[$1] = try old.key(of: $1) }
        try tables.forEachRecord(of: .user(user.uid)) { record in
            let wrappings = record.wrappings
            guard !wrappings.classes.isEmpty else { return }
            func rewrap(_ payload: [UInt8]) throws -> [UInt8] {
                let inner = try wrappings.removingOuterLayers(from: payload, deviceKey: store.deviceKey) {
                    try oldKeys[$0] ?? old.key(of: $0)
                }
                return try wrappings.addingOuterLayers(to: inner, deviceKey: store.deviceKey, user: user)
            }
            var record = record
            do {
                record.payload = try rewrap(record.payload)
                if !record.previous.isEmpty { record.previous = try rewrap(record.previous) }
            } catch CryptographyError.notAuthentic {
                // It did not open before either.
                return
            }
            try tables.update(record)
        }
    }
}
