import KeystoreCryptography
import KeystoreJSON
import KeystoreLease

// A new password without the old one. A PIN or a finger alone never gives one.
extension Vault {
    func recover(_ file: VaultFile, by factor: Factor, _ secret: Secret, _ new: Secret) throws -> FactorStatus {
        if file.header.source != nil {
            try requireNewSignIn(for: file)
        } else if factor != .recoveryKey {
            throw VaultError.invalidArgument(reason: "a local vault is recovered with its recovery key")
        }
        return try setPassword(of: file, provedBy: factor, secret, new)
    }

    func empty(_ file: VaultFile, _ password: (PasswordKind) throws -> SecretBytes) throws -> FactorStatus {
        let factorKeys = try factorKeys()
        try requireNewSignIn(for: file)
        var header = file.header
        try factorKeys.checkLevel(allowsSoftware: header.allowsSoftware)
        header.keyID = try Header.newID()
        let password = try Password(new: password(header.passwordKind), as: header.passwordKind)
        let (wrapper, status) = try factorKeys.wrap(Random.secret(32), for: password, header, in: file)
        defer { file.emptyTrash() }
        try commit(to: file, factorKeys) {
            try file.removeAllEntries()
            try Factor.allCases.forEach(file.removeWrapper(of:))
            try file.save(wrapper)
            try file.change {
                $0.keyID = header.keyID
                $0.synchronised = nil
                $0.offersFingerprint = false
            }
        }
        return status
    }

    /// Only the account's password counts, or the invitation that takes its place. Whoever holds the device has its stored
    /// session and can step that up, and a login by the device's key may take the same digits or finger as the vault.
    private func requireNewSignIn(for file: VaultFile) throws {
        try renew(file)
        let session = try account(of: file.header).sessionAtSecondLevel()
        // The new lease tells the time by the server's clock.
        guard let source = file.header.source, case .integer(let now) = try source.verifiedLease().claims["iat"],
            session.identityID == source.identity, session.id != source.session,
            let signedIn = session.signInTime, now < signedIn + VaultError.signInSeconds
        else { throw VaultError.signInRequired }
    }
}
