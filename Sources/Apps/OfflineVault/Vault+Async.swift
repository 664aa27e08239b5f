import KeystoreOffload

// The same calls for tasks. Their blocking forms say more.
extension Vault {
    /// Supplies a secret, in UTF-8. It runs in the calling task.
    public typealias AsyncSecret = Account.AsyncSecret
    /// Shows or stores a recovery key, before that takes effect. It runs in the calling task.
    public typealias AsyncRecoveryKeyKeeper = @Sendable (SecretBytes) async throws -> Void

    /// Asks for no factor, and does not use the network.
    public func status() async throws -> VaultStatus {
        try await offload { _ in try status() }
    }

    /// Makes a vault with no server and no window. Its recovery key opens a copy of it on any machine.
    @discardableResult
    public func createLocal(
        insecureAllowSoftware: Bool = false, password: @escaping AsyncSecret,
        keepRecoveryKey: @escaping AsyncRecoveryKeyKeeper
    ) async throws -> FactorStatus {
        try await offload {
            try createLocal(
                insecureAllowSoftware: insecureAllowSoftware, password: $0.blocking(password),
                keepRecoveryKey: $0.blocking(keepRecoveryKey))
        }
    }

    /// Makes a cache that is leased from the account's server. The account must be enrolled, and signed in at `aal2`.
    @discardableResult
    public func enroll(
        with account: Account, insecureAllowSoftware: Bool = false,
        password: @escaping @Sendable (PasswordKind) async throws -> SecretBytes
    ) async throws -> FactorStatus {
        try await offload {
            try enroll(with: account, insecureAllowSoftware: insecureAllowSoftware, password: $0.blocking(password))
        }
    }

    /// Checks a factor, and opens what is already here. It renews neither the lease nor a session.
    public func unlock(
        with factor: Factor, idleTimeout: Duration? = nil, asksServer: Bool = true,
        secret: @escaping AsyncSecret = Vault.noSecret
    ) async throws -> UnlockedVault {
        try await offload {
            try unlock(with: factor, idleTimeout: idleTimeout, asksServer: asksServer, secret: $0.blocking(secret))
        }
    }

    /// Renews the lease and applies its policy, or destroys the vault if the device is revoked.
    @discardableResult
    public func checkIn() async throws -> VaultStatus {
        try await offload { _ in try checkIn() }
    }

    /// Adds a PIN of 6 to 100 digits, or replaces the one that the vault has. One that is easily guessed is refused.
    @discardableResult
    public func addPIN(password: @escaping AsyncSecret, pin: @escaping AsyncSecret) async throws -> FactorStatus {
        try await offload { try addPIN(password: $0.blocking(password), pin: $0.blocking(pin)) }
    }

    /// Adds the user's fingerprints, after one match. The user needs a keystore passcode.
    @discardableResult
    public func addFingerprint(password: @escaping AsyncSecret) async throws -> FactorStatus {
        try await offload { try addFingerprint(password: $0.blocking(password)) }
    }

    /// Removes the PIN or the fingerprint. For a fingerprint that changed prints have ended, it ends the offer.
    public func remove(_ factor: Factor) async throws {
        try await offload { _ in try remove(factor) }
    }

    /// Proves the old password, and sets the new one.
    @discardableResult
    public func changePassword(old: @escaping AsyncSecret, new: @escaping AsyncSecret) async throws -> FactorStatus {
        try await offload { try changePassword(old: $0.blocking(old), new: $0.blocking(new)) }
    }

    /// Sets a new password without the old one.
    @discardableResult
    public func recover(
        with factor: Factor, secret: @escaping AsyncSecret = Vault.noSecret, newPassword: @escaping AsyncSecret
    ) async throws -> FactorStatus {
        try await offload {
            try recover(with: factor, secret: $0.blocking(secret), newPassword: $0.blocking(newPassword))
        }
    }

    /// Replaces a leased vault with an empty one, for when no factor is left. It needs the sign-in that `recover` does.
    @discardableResult
    public func startAgain(
        password: @escaping @Sendable (PasswordKind) async throws -> SecretBytes
    ) async throws -> FactorStatus {
        try await offload { try startAgain(password: $0.blocking(password)) }
    }

    /// Replaces the data key and records' keys, and drops the PIN and the fingerprint.
    @discardableResult
    public func rekey(
        password: @escaping AsyncSecret, keepRecoveryKey: @escaping AsyncRecoveryKeyKeeper
    ) async throws -> FactorStatus {
        try await offload { try rekey(password: $0.blocking(password), keepRecoveryKey: $0.blocking(keepRecoveryKey)) }
    }

    /// Destroys the keystore keys that this folder owns, and then its files. The account stays signed in.
    public func logOut() async throws {
        try await offload { _ in try logOut() }
    }

    /// Takes over `VaultStatus.keysOfOtherFolders`, and destroys those that this folder does not use. Ask first.
    public func claimKeys() async throws {
        try await offload { _ in try claimKeys() }
    }

    /// Destroys `VaultStatus.leftoverKeys`. Ask first: their vault may only be moved, or not mounted.
    public func removeLeftoverKeys() async throws {
        try await offload { _ in try removeLeftoverKeys() }
    }
}
