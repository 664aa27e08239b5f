import KeystoreCryptography
import KeystoreDeviceAuthn
import KeystoreJSON
import KeystorePOSIX

// Making a vault, and destroying one.
extension Vault {
    func makeLocal(_ allowsSoftware: Bool, _ password: Secret, _ keep: RecoveryKeyKeeper) throws -> FactorStatus {
        guard try fileIfAny() == nil else { throw VaultError.alreadyEnrolled }
        try factorKeys().checkLevel(allowsSoftware: allowsSoftware)
        let password = try Password(new: password(), as: .password)
        let header = try Header(
            id: Header.newID(), keyID: Header.newID(), passwordKind: .password, allowsSoftware: allowsSoftware)
        return try make(header, password) { try RecoveryKey.wrap($0, header, keep: keep) }
    }

    func makeLeased(_ account: Account, _ allowsSoftware: Bool, _ password: (PasswordKind) throws -> SecretBytes) throws
        -> FactorStatus
    {
        guard try fileIfAny() == nil else { throw VaultError.alreadyEnrolled }
        let factorKeys = try factorKeys()
        try factorKeys.checkLevel(allowsSoftware: allowsSoftware)
        guard let key = try account.deviceKey().flatMap({ KeyID($0.id) }) else {
            throw DeviceBindingError.notEnrolled
        }
        let session = try account.sessionAtSecondLevel()
        let kind: PasswordKind = session.usedPassword ? .password : .appPasscode
        let password = try Password(new: password(kind), as: kind)
        var source = try Header.Source(
            account: account.name, accountFolder: VaultFile.absolute(account.folder), identity: session.identityID,
            key: key, issuer: account.leaseIssuer(), lease: "", server: ServerAddress.remembered(by: account)?.server,
            session: session.id)
        guard case .lease(let lease) = try account.checkIn(source, nonce: factorKeys.keystore.beginLease(source.terms))
        else {
            throw DeviceBindingError.keyRefused
        }
        source.lease = lease
        let header = try Header(
            id: Header.newID(), keyID: Header.newID(), passwordKind: kind, allowsSoftware: allowsSoftware,
            source: source,
            checked: Clocks.wall)
        return try make(header, password) { _ in nil }
    }

    /// Keys go first: without them the files are of no use, wherever a copy lies. It can be run again at any point.
    func destroy(_ file: VaultFile, withCopies: Bool = false) throws {
        try Cancellation.ignoring { try deleteKeysAndFiles(of: file, withCopies: withCopies) }
    }

    private func deleteKeysAndFiles(of file: VaultFile, withCopies: Bool) throws {
        let factorKeys = try factorKeys()
        let all = try factorKeys.allAliases(of: file)
        // The keystore may need that room too.
        try? file.releaseReserve()
        // The mark lets a later call finish the work. A disk that cannot take it must not save the keys.
        try? file.writing {
            if withCopies { try factorKeys.takeOwnership(of: all, in: file) }
            try file.change { $0.stage = .doomed }
        }
        try? file.synchronize()
        let doomed =
            try withCopies ? all : factorKeys.ownAliases(of: file) + factorKeys.leftovers(among: all, besides: file)
        try doomed.forEach(factorKeys.delete)
        try file.deleteFiles()
    }

    /// Removes whatever the folder holds of a vault that is not ready. Call it inside `VaultFile.exclusively`.
    func clearUnfinished() throws {
        try VaultFile.removeDraft(in: folder)
        guard let file = try VaultFile(in: folder), file.header.stage != .ready else { return }
        try destroy(file)
    }

    private func make(_ header: Header, _ password: Password, recovery: (SecretBytes) throws -> Wrapper?) throws
        -> FactorStatus
    {
        try Files.makeFolder(folder, mode: 0o700)
        return try VaultFile.exclusively(in: folder) {
            try clearUnfinished()
            guard try VaultFile(in: folder) == nil else { throw VaultError.alreadyEnrolled }
            let factorKeys = try factorKeys()
            let dataKey = try Random.secret(32)
            do {
                let file = try VaultFile.create(header, in: folder)
                if let source = header.source {
                    try factorKeys.keystore.renewLease(source.terms, lease: source.lease)
                }
                let (wrapper, status) = try factorKeys.wrap(
                    dataKey, for: password, header, in: file)
                let wrappers = [wrapper, try recovery(dataKey)].compactMap(\.self)
                try file.writing {
                    try wrappers.forEach(file.save)
                    try file.change {
                        $0.stage = .ready
                        $0.home = file.location
                    }
                }
                return status
            } catch {
                // A commit that fails at its last step has made the vault, which then stays.
                try? clearUnfinished()
                throw error
            }
        }
    }
}
