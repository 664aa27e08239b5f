import KeystoreCryptography
import KeystoreDeviceAuthn
import KeystorePOSIX

// Changing factors and the data key. Each holds the folder's lock, makes its new key, and switches in one transaction.
extension Vault {
    func add(_ factor: Factor, to file: VaultFile, _ password: Secret, _ pin: Secret) throws -> FactorStatus {
        let factorKeys = try factorKeys()
        try heedRevocation(of: file)
        guard try file.header.policy().allows(factor, nil) else { throw VaultError.factorNotAllowed(factor) }
        // Without a passcode, nothing but the daemon would stand between root and this key.
        guard try factor != .fingerprint || factorKeys.keystore.userState().hasPasscode else {
            throw KeystoreError.passcodeNotSet
        }
        let proof = try prove(.password, of: file, password)
        let (wrapper, status) = try factorKeys.wrap(
            proof.dataKey, for: factor, pin: factor == .pin ? PIN.digits(inNew: pin()) : nil, proof.header, in: file)
        try commit(to: file, factorKeys) {
            try file.save(wrapper)
            try file.change { $0.offersFingerprint = $0.offersFingerprint && factor != .fingerprint }
        }
        return status
    }

    func drop(_ factor: Factor, from file: VaultFile) throws {
        guard factor == .pin || factor == .fingerprint else {
            throw VaultError.invalidArgument(reason: "only the PIN and the fingerprint can be removed")
        }
        let isOffered = factor == .fingerprint && file.header.offersFingerprint
        guard try isOffered || file.wrapper(of: factor) != nil else { throw VaultError.noSuchFactor(factor) }
        defer { file.restoreReserve() }
        try commit(to: file, factorKeys()) {
            try? file.releaseReserve()
            try file.removeWrapper(of: factor)
            if isOffered { try file.change { $0.offersFingerprint = false } }
        }
    }

    func setPassword(of file: VaultFile, provedBy factor: Factor, _ secret: Secret, _ new: Secret) throws
        -> FactorStatus
    {
        let factorKeys = try factorKeys()
        try heedRevocation(of: file)
        try factorKeys.checkLevel(allowsSoftware: file.header.allowsSoftware)
        let proof = try prove(factor, of: file, secret)
        let (wrapper, status) = try factorKeys.wrap(
            proof.dataKey, for: Password(new: new(), as: proof.header.passwordKind), proof.header, in: file)
        try commit(to: file, factorKeys) {
            // On another machine, or in an old backup, the other factors have lost their keys too.
            for other in try file.wrappers() where try other.alias != nil && factorKeys.key(of: other) == nil {
                try file.removeWrapper(of: other.factor)
            }
            try file.save(wrapper)
        }
        return status
    }

    func replaceDataKey(of file: VaultFile, _ password: Secret, _ keep: RecoveryKeyKeeper) throws -> FactorStatus {
        let factorKeys = try factorKeys()
        try heedRevocation(of: file)
        let proof = try prove(.password, of: file, password)
        guard let password = proof.password else { throw VaultError.noSuchFactor(.password) }
        var header = proof.header
        header.keyID = try Header.newID()
        let dataKey = try Random.secret(32)
        // The password gets a new keystore key too, so that an old copy of the folder opens no more.
        let (wrapper, status) = try factorKeys.wrap(dataKey, for: password, header, in: file)
        let old = try Index(file: file, keyring: Keyring(dataKey: proof.dataKey, proof.header))
        let new = try Index(file: file, keyring: Keyring(dataKey: dataKey, header))
        try commit(to: file, factorKeys) {
            try old.forEachEntry { try new.adopt($0, from: old) }
            try Factor.allCases.forEach(file.removeWrapper(of:))
            try file.save(wrapper)
            try file.change { $0.keyID = header.keyID }
            if header.source == nil { try file.save(RecoveryKey.wrap(dataKey, header, keep: keep)) }
        }
        return status
    }

    func claim(_ file: VaultFile) throws {
        let factorKeys = try factorKeys()
        try commit(to: file, factorKeys) { try factorKeys.takeOwnership(of: factorKeys.allAliases(of: file), in: file) }
    }

    /// The change is not done until the keys that it retires are gone.
    func commit(to file: VaultFile, _ factorKeys: FactorKeys, _ change: () throws -> Void) throws {
        try file.writing {
            guard file.header.stage == .ready else { throw VaultError.notEnrolled }
            try Cancellation.check()
            // A rollback would not undo what this does in the keystore.
            try Cancellation.ignoring {
                try factorKeys.takeOwnership(of: factorKeys.ownAliases(of: file), in: file)
                try change()
            }
        }
        do {
            try factorKeys.sweep(file)
        } catch {
            throw VaultError.cleanupFailed(reason: "\(error)")
        }
    }
}
