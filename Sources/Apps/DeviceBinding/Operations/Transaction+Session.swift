import KeystoreAppAPI
import KeystoreClient
import KeystoreJSON
import KeystorePOSIX
import KeystoreText

// Getting, keeping and ending a session.

extension Transaction {
    func signIn(_ identifier: String, password: SecretBytes, _ kind: Flow.Kind = .login) throws -> Session {
        let identifier = identifier.withoutSurroundingBlanks
        return try prove(
            kind, by: JSON(["method": "password", "identifier": identifier, "password": text(of: password)]))
    }

    /// With an identifier it starts a session, and without one it raises the account's.
    func redeem(invitation code: SecretBytes, as identifier: String? = nil) throws -> Session {
        guard let code = SecretText(utf8: code.withoutSurroundingBlanks) else {
            throw DeviceBindingError.wrongInvitation
        }
        return try prove(
            identifier == nil ? .stepUp(token: token()) : .login,
            by: JSON([
                "method": "lookup_secret", "identifier": identifier?.withoutSurroundingBlanks, "lookup_secret": code,
            ]))
    }

    /// All that can fail without the passwords is tried before they are asked for.
    func changePassword(old: () throws -> SecretBytes, new: () throws -> SecretBytes) throws {
        let oldToken = try token()
        let flow = try connection.open(.settings(token: oldToken))
        guard flow.takesPassword else { throw DeviceBindingError.noPassword }
        guard let identifier = try session(of: oldToken).identifier else {
            throw connection.badReply("the session names no e-mail address")
        }
        let proof = try old()
        let body = try JSON(["method": "password", "password": text(of: new())])
        _ = try signIn(identifier, password: proof, .refresh(token: oldToken))
        _ = try connection.submit(.settings(token: token()), in: flow) { _ in body }
    }

    func session(of token: SecretBytes) throws -> Session {
        try connection.send("GET", "/sessions/whoami", token: token).decoded()
    }

    /// Returns whether there was a session.
    func logOut() throws -> Bool {
        guard isAtRememberedServer else { return false }
        let token = try storedToken()
        if let token { try revoke(token) }
        try update { $0.session = nil }
        return token != nil
    }

    func token() throws -> SecretBytes {
        guard let token = try storedToken() else { throw DeviceBindingError.notSignedIn }
        return token
    }

    private func storedToken() throws -> SecretBytes? {
        guard isAtRememberedServer, let sealed = state.session, let alias = state.sessionKey else {
            return nil
        }
        return try unlessLost { try keystore.unseal(sealed, with: alias.text, context: tokenContext) }
    }

    /// The key that will seal a token. It is tried first, so that a locked device opens no session that it cannot keep.
    ///
    /// A step-up ends the stored token, so before one the disk is tried too.
    func readySessionKey(for kind: Flow.Kind) throws -> KeyAlias {
        if kind.token != nil { try update { _ in } }
        let alias =
            try state.sessionKey.flatMap { try workingKey($0) == nil ? nil : $0 } ?? makeKey(.session).alias
        _ = try keystore.seal(SecretBytes(copying: [0]), with: alias.text)
        return alias
    }

    /// Stores the token of a successful login, and ends the session that it replaces.
    func keepSession(in reply: Reply, under sealingKey: KeyAlias, after kind: Flow.Kind) throws -> Session {
        try Cancellation.ignoring { try storeSession(in: reply, under: sealingKey, after: kind) }
    }

    private func storeSession(in reply: Reply, under sealingKey: KeyAlias, after kind: Flow.Kind) throws -> Session {
        let session: Session = try reply.decoded("session")
        if kind.token != nil, reply.body["session_token"] == nil { return session }
        let new: ServerToken = try reply.decoded("session_token")
        let old = try storedToken()
        guard new.bytes != old else { return session }
        let replaced = state.session
        do {
            guard state.records.allSatisfy({ $0.identity == session.identityID }) else {
                throw DeviceBindingError.otherIdentity
            }
            let sealed = try keystore.seal(new.bytes, with: sealingKey.text, context: tokenContext)
            try update {
                $0.server = connection.server
                $0.sessionKey = sealingKey
                $0.session = sealed
            }
        } catch {
            if state.session == replaced { try? revoke(new.bytes) }
            throw error
        }
        // The login has succeeded either way, and a session that cannot be ended expires.
        if let old, kind.token == nil { try? revoke(old) }
        return session
    }

    private func prove(_ kind: Flow.Kind, by body: JSON) throws -> Session {
        let sealingKey = try readySessionKey(for: kind)
        let reply = try connection.submit(kind) { flow in
            guard flow.takesPassword || body["password"] == nil else { throw DeviceBindingError.noPassword }
            return body
        }
        return try keepSession(in: reply, under: sealingKey, after: kind)
    }

    private func text(of password: SecretBytes) throws(DeviceBindingError) -> SecretText {
        guard let text = SecretText(utf8: password) else { throw .invalidArgument(reason: "the password is not UTF-8") }
        return text
    }

    /// Names the server, so that editing the file cannot send the token elsewhere.
    private var tokenContext: [UInt8] { Array("devicebind/session/v1 \(connection.server.url)".utf8) }

    private func revoke(_ token: SecretBytes) throws {
        let body = JSON(["session_token": SecretText(utf8: token)])
        let reply = try connection.send("DELETE", "/self-service/logout/api", body)
        // These say that the server knows no such session.
        if ![401, 403].contains(reply.status) { try reply.accepted() }
    }
}
