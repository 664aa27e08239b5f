import KeystoreOffload

// Without these, Swift would choose the blocking form for a task that passes two closures which await nothing.
extension Vault {
    /// Makes a vault with no server and no window. Its recovery key opens a copy of it on any machine.
    @discardableResult
    public func createLocal(
        insecureAllowSoftware: Bool = false, password: @escaping @Sendable () throws -> SecretBytes,
        keepRecoveryKey: @escaping @Sendable (SecretBytes) throws -> Void
    ) async throws -> FactorStatus {
        try await offload {
            try createLocal(
                insecureAllowSoftware: insecureAllowSoftware, password: $0.blocking(password),
                keepRecoveryKey: $0.blocking(keepRecoveryKey))
        }
    }

    /// Adds a PIN of 6 to 100 digits, or replaces the one that the vault has. One that is easily guessed is refused.
    @discardableResult
    public func addPIN(
        password: @escaping @Sendable () throws -> SecretBytes, pin: @escaping @Sendable () throws -> SecretBytes
    ) async throws -> FactorStatus {
        try await offload { try addPIN(password: $0.blocking(password), pin: $0.blocking(pin)) }
    }

    /// Proves the old password, and sets the new one.
    @discardableResult
    public func changePassword(
        old: @escaping @Sendable () throws -> SecretBytes, new: @escaping @Sendable () throws -> SecretBytes
    ) async throws -> FactorStatus {
        try await offload { try changePassword(old: $0.blocking(old), new: $0.blocking(new)) }
    }

    /// Sets a new password without the old one.
    @discardableResult
    public func recover(
        with factor: Factor, secret: @escaping @Sendable () throws -> SecretBytes = Vault.noSecret,
        newPassword: @escaping @Sendable () throws -> SecretBytes
    ) async throws -> FactorStatus {
        try await offload {
            try recover(with: factor, secret: $0.blocking(secret), newPassword: $0.blocking(newPassword))
        }
    }

    /// Replaces the data key and records' keys, and drops the PIN and the fingerprint.
    @discardableResult
    public func rekey(
        password: @escaping @Sendable () throws -> SecretBytes,
        keepRecoveryKey: @escaping @Sendable (SecretBytes) throws -> Void
    ) async throws -> FactorStatus {
        try await offload { try rekey(password: $0.blocking(password), keepRecoveryKey: $0.blocking(keepRecoveryKey)) }
    }
}
