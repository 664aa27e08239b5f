import KeystoreAPI

/// Setting, changing and recovering a passcode, and replacing the recovery code.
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

    /// It keeps the passcode's guard, and unlocks nothing but the class `afterFirstUnlock`.
    package func newCode(_ request: NewCodeRequest, in call: Call) throws -> RecoveryCode {
        try audit.recordingOutcome(of: Audit.Subject(.newCode, nil, of: call.caller.owner, by: call.caller)) {
            let user = try users.user(Gate.recoveringUser(call.caller))
            try Gate.checkCodeIsReceived(wantsReply: call.wantsReply)
            let claim = try claims.claim(for: call.caller.owner)
            return try guessing(for: user) {
                try Gate.checkUnlock(isPasscodeGiven: request.passcode != nil, hasPasscode: user.snapshot.hasPasscode)
                let opened = try request.passcode.map { try openGuard(of: user, with: $0, call.requester) }
                let code = try RecoveryCode.random()
                try store.write(for: call.caller.owner) { tables in
                    let old = try tables.userOrNew(user.uid)
                    try claim.record(in: tables)
                    let rekeying = try Rekeying(old, proven: opened?.secret, newCode: code, in: tables, call)
                    guard let passcode = old.passcode, let strong = opened?.strong else { return try rekeying.commit() }
                    let secret = try rekeying.commit(guardedBy: passcode.guardRecord, strong, login: passcode.login)
                    tables.afterCommit { user.adopt(secret) }
                }
                return code
            }
        }
    }

    /// `proven` is the old user secret, or nil for a first passcode. Call it inside `guessing`.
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
            let secret = try Rekeying(tables.userOrNew(user.uid), proven: proven, newCode: code, in: tables, call)
                .commit(guardedBy: guardRecord, strong, login: new.isLoginPassword ? .active : nil)
            try claim.record(in: tables)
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
}
