import KeystoreAPI
import KeystoreCryptography
import SecretMemory

/// Moves all of a user's records to a new user secret, to a new recovery code, or to both, in one transaction.
///
/// So no earlier passcode or code opens a later record, even with an older copy of the store.
struct Rekeying {
    private let old: UserRecord
    private let oldSecret: UserSecret
    private let code: RecoveryCode?
    private let tables: Tables

    /// `proven` is the user secret of a user who has a passcode.
    init(_ old: UserRecord, proven: UserSecret?, newCode: RecoveryCode?, in tables: Tables, _ call: Call) throws {
        // A recovery code that nobody receives would replace one that somebody has.
        guard !call.cancellation.isCancelled else { throw KeystoreError.cancelled }
        guard let secret = try proven ?? old.unprotectedSecret(tables.deviceKey) else {
            throw KeystoreError.deviceLocked
        }
        self.old = old
        self.oldSecret = secret
        self.code = newCode
        self.tables = tables
    }

    /// For a user who stays without a passcode.
    func commit() throws { try save(old, rewrapping: false) }

    /// Returns the user secret from now on. The old one stays only as long as a recovery code from format 1 does.
    func commit(guardedBy guardRecord: GuardRecord, _ strong: SecretBytes, login: LoginFollowing?) throws -> UserSecret
    {
        let kept = old.passcode?.recovery
        let recipient = try code.map { try UserSecretCopy.recipient(of: $0, tables.deviceKey) } ?? kept?.recipient
        let secret = try recipient == nil ? oldSecret : .random()
        guard let copy = try recipient.map({ try UserSecretCopy(secret, of: old.uid, for: $0) }) ?? kept else {
            throw KeystoreError.passcodeNotSet
        }
        let passcode = UserRecord.Passcode(guardRecord: guardRecord, recovery: copy, login: login)
        try save(
            UserRecord(old, secret, passcode: passcode, strong: strong, deviceKey: tables.deviceKey),
            rewrapping: recipient != nil)
        return secret
    }

    private func save(_ record: UserRecord, rewrapping: Bool) throws {
        var user = record
        if let code {
            try user.adopt(code, tables.deviceKey)
            try tables.deleteAllCopies(of: user.uid)
        }
        try tables.save(user)
        tables.dropOldPages()
        guard rewrapping || code != nil else { return }
        let keys = try KeyClass.allCases.reduce(into: [:]) { $0[$1] = try oldSecret.key(of: $1) }
        try tables.forEachRecord(recoveredBy: user.uid) { record in
            let isRewrapped = rewrapping && !record.wrappings.classes.isEmpty
            let values = try isRewrapped || code != nil && record.isRecoverable ? open(record, with: keys) : nil
            if isRewrapped, let values { try rewrap(record, holding: values, for: user) }
            if code != nil { try tables.saveCopy(of: record, holding: values?.current, previous: values?.previous) }
        }
    }

    /// Nil for a record that did not open before either.
    private func open(_ record: GatedRecord, with keys: [KeyClass: PrivateKey]) throws -> InnerSecrets? {
        do {
            return try InnerSecrets(of: record, deviceKey: tables.deviceKey) { try keys[$0] ?? oldSecret.key(of: $0) }
        } catch CryptographyError.notAuthentic {
            return nil
        }
    }

    private func rewrap(_ record: GatedRecord, holding values: InnerSecrets, for user: UserRecord) throws {
        var record = record
        try record.wrap(values.current, previous: values.previous, deviceKey: tables.deviceKey, user: user)
        try tables.updateRow(record)
    }
}
