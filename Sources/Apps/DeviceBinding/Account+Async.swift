import KeystoreOffload
import KeystorePOSIX

// The same calls for tasks. Their blocking forms say more.
extension Account {
    /// Supplies a password or a PIN, in UTF-8. It runs in the calling task.
    public typealias AsyncSecret = @Sendable () async throws -> SecretBytes

    /// Names an account, which need not exist yet. The server and its pins are remembered once it has answered.
    public init(
        _ name: String = "default", server: String? = nil, caFile: String? = nil, pinnedKey: String? = nil,
        folder: String? = nil, keystore: Keystore? = nil
    ) async throws {
        self = try await offload { _ in
            try Account(name, server: server, caFile: caFile, pinnedKey: pinnedKey, folder: folder, keystore: keystore)
        }
    }

    /// Starts a session at `aal1`, and ends the one that the account had. The password is in UTF-8.
    @discardableResult
    public func signIn(_ identifier: String, password: SecretBytes) async throws -> Session {
        try await offload { _ in try signIn(identifier, password: password) }
    }

    /// The same for an identity without a password, with the code of an administrator's invitation.
    @discardableResult
    public func signIn(_ identifier: String, invitation code: SecretBytes) async throws -> Session {
        try await offload { _ in try signIn(identifier, invitation: code) }
    }

    /// Starts a session at `aal2` with the device's key, and ends the one that the account had.
    @discardableResult
    public func logIn(pin: @escaping AsyncSecret = Account.noPIN) async throws -> Session {
        try await offload { try logIn(pin: $0.blocking(pin)) }
    }

    /// Raises the session to `aal2` with the device's key. The session gets a new token.
    @discardableResult
    public func stepUp(pin: @escaping AsyncSecret = Account.noPIN) async throws -> Session {
        try await offload { try stepUp(pin: $0.blocking(pin)) }
    }

    /// Makes a code for a further device. The session must be at `aal2`.
    public func invite() async throws -> Invitation {
        try await offload { _ in try invite() }
    }

    /// Raises the session to `aal2` with an invitation's code, so that this device may enrol beside others.
    @discardableResult
    public func redeem(invitation code: SecretBytes) async throws -> Session {
        try await offload { _ in try redeem(invitation: code) }
    }

    /// Asks the server about the session.
    public func session() async throws -> Session {
        try await offload { _ in try session() }
    }

    /// The session's token, for `X-Session-Token` or as a bearer. The server is not asked whether it still works.
    public func token() async throws -> SecretBytes {
        try await offload { _ in try token() }
    }

    /// Ends the session, if there is one. If the server cannot be told, the token is kept for another try.
    public func logOut() async throws {
        try await offload { _ in try logOut() }
    }

    /// Proves the old password and sets the new one, both in UTF-8. It ends the identity's other sessions.
    public func changePassword(old: @escaping AsyncSecret, new: @escaping AsyncSecret) async throws {
        try await offload { try changePassword(old: $0.blocking(old), new: $0.blocking(new)) }
    }

    /// A link that signs a browser in at an app, and then leads to `url`. It is a secret, and works once.
    public func browserLink(to url: String) async throws -> SecretBytes {
        try await offload { _ in try browserLink(to: url) }
    }

    /// A short-lived JWT for a backend, from the server's template of this name.
    public func token(tokenizedAs name: String) async throws -> SecretBytes {
        try await offload { _ in try token(tokenizedAs: name) }
    }

    /// Makes a key on this device and enrols it. It needs a recent `signIn`. After a cancellation, call it again.
    @discardableResult
    public func enroll(
        _ enrollment: Enrollment = Enrollment(),
        newPIN: @escaping @Sendable () async throws -> NewPIN = { try NewPIN(Account.noPIN()) }
    ) async throws -> DeviceKey {
        try await offload { try enroll(enrollment, newPIN: $0.blocking(newPIN)) }
    }

    /// The key that the account remembers, if its enrolment is finished. The server is not asked.
    public func deviceKey() async throws -> DeviceKey? {
        try await offload { _ in try deviceKey() }
    }

    /// Reseals the PIN secret under a new PIN. With `offline`, a mistyped old PIN destroys it without an error.
    @discardableResult
    public func changePIN(
        offline: Bool = false, old: @escaping AsyncSecret, new: @escaping @Sendable () async throws -> NewPIN
    ) async throws -> DeviceKey {
        try await offload { try changePIN(offline: offline, old: $0.blocking(old), new: $0.blocking(new)) }
    }

    /// Gets a new PIN secret for the same key. It needs a recent `signIn`. After a cancellation, call it again.
    @discardableResult
    public func rotate(newPIN: @escaping @Sendable () async throws -> NewPIN) async throws -> DeviceKey {
        try await offload { try rotate(newPIN: $0.blocking(newPIN)) }
    }

    /// Lists the identity's keys on all devices.
    public func devices() async throws -> [Device] {
        try await offload { _ in try devices() }
    }

    /// Removes a key from the server, and from the keystore if it is this device's.
    public func remove(_ keyID: String, usesLegacyFields: Bool = false) async throws {
        try await offload { _ in try remove(keyID, usesLegacyFields: usesLegacyFields) }
    }

    /// Deletes the account's keys and file from this device. The server is not told, and goes on listing the key.
    public func forget() async throws {
        try await offload { _ in try forget() }
    }
}

/// Runs a call of an account or a vault. Whichever wait a cancellation ends, the error is `CancellationError`.
package func offload<Value: Sendable>(_ work: @escaping @Sendable (Offload) throws -> Value) async throws -> Value {
    do {
        return try await Offload.run(work)
    } catch KeystoreError.cancelled {
        throw CancellationError()
    } catch let error as SystemError {
        throw DeviceBindingError.system(reason: error.description)
    }
}
