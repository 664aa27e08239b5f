import KeystoreOffload

// Swift counts each closure that awaits nothing against an overload that takes an `async` one, and so could choose the
// blocking form in a task. With one closure that is a tie, which `@_disfavoredOverload` on the blocking form settles.
// A call with two needs these overloads.
extension Account {
    /// Proves the old password and sets the new one, both in UTF-8. It ends the identity's other sessions.
    public func changePassword(
        old: @escaping @Sendable () throws -> SecretBytes, new: @escaping @Sendable () throws -> SecretBytes
    ) async throws {
        try await offload { try changePassword(old: $0.blocking(old), new: $0.blocking(new)) }
    }

    /// Reseals the PIN secret under a new PIN. With `offline`, a mistyped old PIN destroys it without an error.
    @discardableResult
    public func changePIN(
        offline: Bool = false, old: @escaping @Sendable () throws -> SecretBytes,
        new: @escaping @Sendable () throws -> NewPIN
    ) async throws -> DeviceKey {
        try await offload { try changePIN(offline: offline, old: $0.blocking(old), new: $0.blocking(new)) }
    }
}
