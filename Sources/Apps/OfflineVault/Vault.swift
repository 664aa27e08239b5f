@_exported import DeviceBinding
@_exported import KeystoreAppAPI
import KeystoreDeviceAuthn
import KeystoreJSON

/// Records and documents in a folder, encrypted, behind factors that this device checks without a network.
///
/// ```swift
/// let vault = try Vault(folder: cacheFolder)
/// try vault.enroll(with: account) { _ in askForPassword() }
/// let open = try vault.unlock(with: .password) { askForPassword() }
/// try open.put(value, as: "balance", in: "accounts/42")
/// ```
///
/// Calls throw `VaultError`, `KeystoreError`, `DeviceBindingError`, or what a closure of the caller's threw. Each has a
/// blocking form, and an `async` one that throws `CancellationError` if a cancellation of its task ends it.
///
/// A closure that supplies a secret, in UTF-8, is called at most once, and only when that secret could be of use. The
/// value holds no secret and no state, so threads and processes may share a vault.
public struct Vault: FolderLocated, Sendable {
    /// Supplies a secret, in UTF-8.
    public typealias Secret = () throws -> SecretBytes
    /// Shows or stores a recovery key. It is called before that key takes effect; if it throws, nothing changes.
    public typealias RecoveryKeyKeeper = (SecretBytes) throws -> Void

    /// An absolute path.
    public let folder: String
    /// Lets the daemon count wrong guesses at a new password or PIN, if the TPM counted the old one's and has no room.
    /// Root can undo the daemon's count. Without this, such a change throws `VaultError.needsTPMGuard`.
    public var allowsDaemonCount: Bool = false
    private let given: Keystore?

    /// Names a vault, which need not exist yet. The keystore is by default `Keystore.connect()`.
    public init(folder: String, keystore: Keystore? = nil) throws {
        self.folder = try VaultError.translating { try VaultFile.absolute(folder) }
        given = keystore
    }

    /// Asks for no factor, and does not use the network.
    public func status() throws -> VaultStatus { try VaultError.translating(readStatus) }

    // MARK: Making a vault

    /// Makes a vault with no server and no window. Its recovery key opens a copy of it on any machine.
    @discardableResult
    public func createLocal(
        insecureAllowSoftware: Bool = false, password: Secret, keepRecoveryKey: RecoveryKeyKeeper
    ) throws -> FactorStatus {
        try VaultError.translating { try makeLocal(insecureAllowSoftware, password, keepRecoveryKey) }
    }

    /// Makes a cache that is leased from the account's server. The account must be enrolled, and signed in at `aal2`.
    @discardableResult
    @_disfavoredOverload
    public func enroll(
        with account: Account, insecureAllowSoftware: Bool = false, password: (PasswordKind) throws -> SecretBytes
    ) throws -> FactorStatus {
        try VaultError.translating { try makeLeased(account, insecureAllowSoftware, password) }
    }

    // MARK: Unlocking

    /// Checks a factor, and opens what is already here. It renews neither the lease nor a session.
    ///
    /// - Parameters:
    ///   - factor: `secret` supplies it, unless it is a fingerprint, for which a prompter must be running.
    ///   - idleTimeout: Locks sooner than the policy's, or for a local vault at another time than after five minutes.
    ///   - asksServer: First asks the server, briefly, whether this device is revoked. No answer is no obstacle.
    ///   - secret: Never called for a stale vault, or one that belongs to another device.
    /// - Returns: The contents, for as long as they stay unlocked.
    @_disfavoredOverload
    public func unlock(
        with factor: Factor, idleTimeout: Duration? = nil, asksServer: Bool = true, secret: Secret = Vault.noSecret
    ) throws -> UnlockedVault {
        try VaultError.translating { try open(Shelf.allCases, factor, idleTimeout, asksServer, secret) }
    }

    /// The same, keeping only the key of the records under `git/`.
    package func unlockCredentials(with factor: Factor, secret: Secret) throws -> UnlockedVault {
        try VaultError.translating { try open([.credentials], factor, nil, true, secret) }
    }

    /// Stands in where a caller supplies no secret, and fails.
    @usableFromInline
    package static func noSecret() throws -> SecretBytes {
        throw VaultError.invalidArgument(reason: "this needs a secret, and the caller supplied none")
    }

    // MARK: The server

    /// Renews the lease and applies its policy. If the server says that the device is revoked, this destroys the vault
    /// and throws `VaultError.revoked`. After another failure the new policy may hold already.
    @discardableResult
    public func checkIn() throws -> VaultStatus {
        try VaultError.translating {
            try renew(existing())
            return try readStatus()
        }
    }

    // MARK: Factors

    /// Adds a PIN of 6 to 100 digits, or replaces the one that the vault has. One that is easily guessed is refused.
    @discardableResult
    public func addPIN(password: Secret, pin: Secret) throws -> FactorStatus {
        try manage { try add(.pin, to: $0, password, pin) }
    }

    /// Adds the user's fingerprints, after one match. The user needs a keystore passcode.
    @discardableResult
    @_disfavoredOverload
    public func addFingerprint(password: Secret) throws -> FactorStatus {
        try manage { try add(.fingerprint, to: $0, password, Self.noSecret) }
    }

    /// Removes the PIN or the fingerprint. For a fingerprint that changed prints have ended, it ends the offer.
    public func remove(_ factor: Factor) throws { try manage { try drop(factor, from: $0) } }

    /// Proves the old password, and sets the new one.
    @discardableResult
    public func changePassword(old: Secret, new: Secret) throws -> FactorStatus {
        try manage { try setPassword(of: $0, provedBy: .password, old, new) }
    }

    /// Sets a new password without the old one.
    ///
    /// A local vault takes its recovery key, on any machine. A leased one takes its PIN or fingerprint, and a new
    /// session: `Account.signIn` with the account's password in the last five minutes, and then `Account.stepUp`.
    @discardableResult
    public func recover(with factor: Factor, secret: Secret = Vault.noSecret, newPassword: Secret) throws
        -> FactorStatus
    {
        try manage { try recover($0, by: factor, secret, newPassword) }
    }

    /// Replaces a leased vault with an empty one, for when no factor is left. It needs the sign-in that `recover` does.
    @discardableResult
    @_disfavoredOverload
    public func startAgain(password: (PasswordKind) throws -> SecretBytes) throws -> FactorStatus {
        try manage { try empty($0, password) }
    }

    /// Replaces the data key and records' keys, and drops the PIN and the fingerprint.
    ///
    /// A local vault gets a new recovery key.
    @discardableResult
    public func rekey(password: Secret, keepRecoveryKey: RecoveryKeyKeeper) throws -> FactorStatus {
        try manage { try replaceDataKey(of: $0, password, keepRecoveryKey) }
    }

    // MARK: Ending

    /// Destroys the keystore keys that this folder owns, and then its files. The account stays signed in.
    public func logOut() throws { try manage { try destroy($0) } }

    /// Takes over `VaultStatus.keysOfOtherFolders`, and destroys those that this folder does not use. Ask first: it is
    /// for a vault that was restored to a new path, or moved to another disk, and has no other folder in use.
    public func claimKeys() throws { try manage(claim) }

    /// Destroys `VaultStatus.leftoverKeys`. Ask first: their vault may only be moved, or not mounted.
    public func removeLeftoverKeys() throws {
        try VaultError.translating {
            let factorKeys = try factorKeys()
            for alias in try readStatus().leftoverKeys { try factorKeys.delete(alias) }
        }
    }

    // MARK: -

    func factorKeys() throws -> FactorKeys {
        FactorKeys(keystore: try given ?? Keystore.connect(), folder: folder, allowsDaemonCount: allowsDaemonCount)
    }

    /// Nil if there is no finished vault. One whose making or destruction was interrupted is destroyed first.
    func fileIfAny() throws -> VaultFile? {
        let file = try VaultFile(in: folder)
        if let file, file.header.stage != .unfinished {
            guard file.header.stage == .doomed else { return file }
            try destroy(file)
        } else if try file != nil || VaultFile.hasDraft(in: folder) {
            // Its maker, if alive, holds the lock.
            try? VaultFile.exclusively(in: folder, waiting: .zero, clearUnfinished)
        }
        return nil
    }

    func existing() throws -> VaultFile {
        guard let file = try fileIfAny() else { throw VaultError.notEnrolled }
        return file
    }

    /// Runs a change of keys, one at a time for each vault. Keys that it left unused are deleted, however it ends.
    private func manage<Value>(_ change: (VaultFile) throws -> Value) throws -> Value {
        try VaultError.translating {
            _ = try existing()
            return try VaultFile.exclusively(in: folder) {
                let file = try existing()
                try? factorKeys().sweep(file)
                defer { try? factorKeys().sweep(file) }
                return try change(file)
            }
        }
    }
}
