@_exported import KeystoreClient
import KeystoreCryptography
@_exported import KeystoreDeviceAuthn
import KeystoreJSON
import KeystorePOSIX
import KeystoreText

@_exported import struct KeystoreAppAPI.Device
@_exported import enum KeystoreAppAPI.DeviceBindingError
@_exported import struct KeystoreAppAPI.Invitation
@_exported import struct KeystoreAppAPI.Session

/// One identity at one server, and this device's key for it.
///
/// ```swift
/// let account = try Account(server: "https://login.example.org")
/// try account.signIn("ada@example.org", password: password)
/// try account.enroll { try NewPIN(askForPIN()) }
/// let session = try account.logIn { askForPIN() }
/// ```
///
/// Calls throw `DeviceBindingError`, `KeystoreError`, or what a closure of the caller's threw. Each has a blocking
/// form, and an `async` one that throws `CancellationError` if a cancellation of its task ends it. A closure
/// that supplies a PIN is called at most once, and only when the PIN is needed; it must not use the account. The value
/// holds no secret and no state: each call locks the account's file, so threads and processes may share an account.
public struct Account: ServerLocated, Sendable {
    private static let nameLimit: Int = 64

    /// In lower case.
    public let name: String
    /// Where the account's file lies.
    public let folder: String
    let keystore: Keystore
    let serverURL: String?
    let caFile: String?
    let pinnedKey: String?

    /// Names an account, which need not exist yet. The server and its pins are remembered once it has answered.
    ///
    /// - Parameters:
    ///   - name: Tells the accounts in one folder apart. Up to 64 letters, digits and `._-+@`.
    ///   - server: `https`, or `http` on loopback. Nil means the one that is remembered.
    ///   - caFile: A PEM file of the only authorities to trust. An empty text drops the one that is remembered.
    ///   - pinnedKey: `sha256//BASE64` of the server's SubjectPublicKeyInfo. An empty text drops it likewise.
    ///   - folder: By default `$XDG_STATE_HOME/devicebind`, else `~/.local/state/devicebind`.
    ///   - keystore: By default `Keystore.connect()`.
    public init(
        _ name: String = "default", server: String? = nil, caFile: String? = nil, pinnedKey: String? = nil,
        folder: String? = nil, keystore: Keystore? = nil
    ) throws {
        self.name = try Self.checked(name)
        self.folder = try folder ?? Self.defaultFolder()
        guard !self.folder.isEmpty else {
            throw DeviceBindingError.invalidArgument(reason: "the state folder is empty")
        }
        serverURL = try server.map { try Server(url: $0).url }
        self.caFile = caFile
        self.pinnedKey = pinnedKey
        self.keystore = try keystore ?? Keystore.connect()
    }

    // MARK: Sessions

    /// Starts a session at `aal1`, and ends the one that the account had. The password is in UTF-8.
    @discardableResult
    public func signIn(_ identifier: String, password: SecretBytes) throws -> Session {
        try transact { try $0.signIn(identifier, password: password) }
    }

    /// The same for an identity without a password, with the code of an administrator's invitation.
    @discardableResult
    public func signIn(_ identifier: String, invitation code: SecretBytes) throws -> Session {
        try transact { try $0.redeem(invitation: code, as: identifier) }
    }

    /// Starts a session at `aal2` with the device's key, and ends the one that the account had.
    @discardableResult
    @_disfavoredOverload
    public func logIn(pin: () throws -> SecretBytes = Account.noPIN) throws -> Session {
        try transact { try $0.authenticate(.login, pin: pin) }
    }

    /// Raises the session to `aal2` with the device's key. The session gets a new token.
    @discardableResult
    @_disfavoredOverload
    public func stepUp(pin: () throws -> SecretBytes = Account.noPIN) throws -> Session {
        try transact { try $0.stepUp(pin: pin) }
    }

    /// Makes a code for a further device. The session must be at `aal2`.
    public func invite() throws -> Invitation {
        try transact { try $0.connection.send("POST", "/device/invitations", JSON([:]), token: $0.token()).decoded() }
    }

    /// Raises the session to `aal2` with an invitation's code, so that this device may enrol beside others.
    @discardableResult
    public func redeem(invitation code: SecretBytes) throws -> Session {
        try transact { try $0.redeem(invitation: code) }
    }

    /// Asks the server about the session. One that must step up first throws `DeviceBindingError.secondFactorRequired`.
    public func session() throws -> Session {
        try transact { try $0.session(of: $0.token()) }
    }

    /// The session's token, for `X-Session-Token` or as a bearer. The server is not asked whether it still works.
    public func token() throws -> SecretBytes {
        try transact { try $0.token() }
    }

    /// Ends the session, if there is one. If the server cannot be told, the token is kept for another try.
    public func logOut() throws {
        _ = try endSession()
    }

    /// Proves the old password and sets the new one, both in UTF-8. It ends the identity's other sessions.
    ///
    /// If the identity has a key, the session must be at `aal2`.
    public func changePassword(old: () throws -> SecretBytes, new: () throws -> SecretBytes) throws {
        try transact { try $0.changePassword(old: old, new: new) }
    }

    // MARK: Apps

    /// A link that signs a browser in at an app, and then leads to `url`. It is a secret, and works once, within a minute.
    ///
    /// This device's key must have signed the session.
    public func browserLink(to url: String) throws -> SecretBytes {
        try transact { try $0.browserLink(to: url) }
    }

    /// A short-lived JWT for a backend, from the server's template of this name. Unlike `token()`, it can change nothing.
    ///
    /// This device's key must have signed the session.
    public func token(tokenizedAs name: String) throws -> SecretBytes {
        try transact { try $0.token(tokenizedAs: name) }
    }

    // MARK: Keys

    /// Makes a key on this device and enrols it. It needs a recent `signIn`.
    ///
    /// `newPIN` is called before the server is. After an interruption, or `DeviceBindingError.keyLost`, call this again.
    @discardableResult
    @_disfavoredOverload
    public func enroll(
        _ enrollment: Enrollment = Enrollment(), newPIN: () throws -> NewPIN = { try NewPIN(Account.noPIN()) }
    ) throws -> DeviceKey {
        try transact { try DeviceKey($0.enroll(enrollment, newPIN: newPIN)) }
    }

    /// The key that the account remembers, if its enrolment is finished. The server is not asked.
    public func deviceKey() throws -> DeviceKey? {
        guard try exists else { return nil }
        return try transact { $0.state.key.map(DeviceKey.init) }
    }

    /// Reseals the PIN secret under a new PIN and a new keystore key, after proving the old PIN by a login.
    ///
    /// With `offline` nothing is proved, and a mistyped old PIN destroys the secret without an error. Either way the
    /// secret stays the same, so only `rotate` revokes a PIN that has leaked.
    @discardableResult
    public func changePIN(
        offline: Bool = false, old: () throws -> SecretBytes, new: () throws -> NewPIN
    ) throws -> DeviceKey {
        try transact { try DeviceKey($0.changePIN(offline: offline, old: old, new: new)) }
    }

    /// Gets a new PIN secret for the same key, and clears its lock. It needs a recent `signIn`, and not the old PIN.
    @discardableResult
    @_disfavoredOverload
    public func rotate(newPIN: () throws -> NewPIN) throws -> DeviceKey {
        try transact { try DeviceKey($0.rotate(newPIN: newPIN)) }
    }

    /// Lists the identity's keys on all devices.
    public func devices() throws -> [Device] {
        try transact { try $0.devices() }
    }

    /// Removes a key from the server, and from the keystore if it is this device's.
    public func remove(_ keyID: String, usesLegacyFields: Bool = false) throws {
        try transact { try $0.remove(keyID.withoutSurroundingBlanks, usesLegacyFields: usesLegacyFields) }
    }

    /// Deletes the account's keys and file from this device. The server is not told, and goes on listing the key.
    public func forget() throws {
        let existed = try exists
        do {
            try transact { try $0.forget() }
        } catch {
            // Then this has finished an interrupted call, which had dropped the server before the keys.
            guard existed, error as? DeviceBindingError == .noServer else { throw error }
        }
    }

    /// Stands in where a caller supplies no PIN, and fails.
    @usableFromInline
    static func noPIN() throws -> SecretBytes {
        throw DeviceBindingError.invalidArgument(reason: "this needs a PIN, and the caller supplied none")
    }

    // MARK: For modules that build on an account

    /// Calls a route of the account's server without a session.
    package func send(_ method: String, _ path: String, _ body: JSON? = nil) throws -> Reply {
        try transact { transaction in
            let reply = try transaction.connection.send(method, path, body)
            // With no session, the sign-in that the server finds too old is the key's.
            guard reply.errorID != .refreshRequired else { throw DeviceBindingError.keyUnusedTooLong }
            return reply
        }
    }

    /// Signs with the device's key. The message must start with a label of its own, so that it is no flow's nonce.
    package func sign(_ message: [UInt8], reason: String) throws -> [UInt8] {
        try transact { try $0.sign(message, with: $0.enrolledKey(), reason: reason) }
    }

    /// `logOut`, and whether there was a session.
    package func endSession() throws -> Bool {
        try transact { try $0.logOut() }
    }

    /// For a command that calls no server, and so can neither use nor remember another one, or other pins.
    package func requireRememberedServer() throws {
        guard try exists else { throw DeviceBindingError.noServer }
        try transact { transaction in
            guard let known = transaction.state.server else { throw DeviceBindingError.noServer }
            guard known == transaction.connection.server else {
                throw DeviceBindingError.invalidArgument(
                    reason: "this calls no server, so it takes only the account's own, \(known.url), and its pins")
            }
        }
    }

    /// The server's address. It fails as any call would that cannot use this account.
    package func server() throws -> String {
        try transact { $0.connection.server.url }
    }

    // MARK: -

    private var exists: Bool {
        get throws { try Self.withPublicErrors { try StateFile.exists(for: name, in: folder) } }
    }

    private func transact<Value>(_ work: (Transaction) throws -> Value) throws -> Value {
        guard try serverURL != nil || exists else { throw DeviceBindingError.noServer }
        return try Self.withPublicErrors { try Transaction(self).perform(work) }
    }

    private static func withPublicErrors<Value>(_ work: () throws -> Value) throws -> Value {
        do {
            return try work()
        } catch let error as SystemError where error.isDiskFailure {
            throw DeviceBindingError.diskFailed(reason: error.description)
        } catch let error where error is SystemError || error is CryptographyError {
            throw DeviceBindingError.system(reason: "\(error)")
        }
    }

    private static func checked(_ text: String) throws(DeviceBindingError) -> String {
        let name = text.withoutSurroundingBlanks.lowercased()
        guard (1...nameLimit).contains(name.utf8.count), !name.hasPrefix("."),
            name.allSatisfy({ $0.isASCII && ($0.isLetter || $0.isNumber || "._-+@".contains($0)) })
        else {
            throw .invalidArgument(
                reason: "an account's name has 1 to \(nameLimit) ASCII letters, digits or ._-+@, and no dot first")
        }
        return name
    }

    private static func defaultFolder() throws(DeviceBindingError) -> String {
        if let state = Environment.folder("XDG_STATE_HOME") { return "\(state)/devicebind" }
        guard let home = Environment.value(of: "HOME") else {
            throw .invalidArgument(reason: "no state folder is named, and neither XDG_STATE_HOME nor HOME is set")
        }
        return "\(home)/.local/state/devicebind"
    }
}
