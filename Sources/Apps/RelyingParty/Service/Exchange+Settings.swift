import KeystoreDeviceAuthn
import KeystoreJSON

/// Settings flows, and what a session must have proved to change a key or the password.
extension Exchange {
    private static let secondsBesideKey: Int = 300

    /// What a session must be entitled to.
    enum Privilege { case enrol, rotate, remove, changePassword }

    func beginSettings() throws -> Response {
        let identity = try signedInSession().identity
        return try settingsResponse(openFlow(.settings, for: identity.id), of: identity)
    }

    func submitSettings() throws -> Response {
        var (flow, found) = try flow(in: "flow", ofSettings: true)
        guard let session = found else { throw APIError.inactiveSession }
        let body = try request.json()
        let refusal: FlowMessage
        do {
            var secret: SealedPINSecret?
            switch body.text("method").flatMap(Method.init) {
            case .deviceKey:
                let nonce = try store.transaction { try $0.spendNonce(of: &flow) }
                secret = try apply(SettingsChange(json: body, .ignoreUnknown), nonce, session, &flow)
            case .password: try changePassword(body, session, &flow)
            case .invitation, nil:
                throw FlowMessage(code: "unknown_method", "The methods of settings are deviceauthn and password.")
            }
            return try settingsResponse(flow, of: session.identity, secret: secret)
        } catch let message as FlowMessage {
            refusal = message
        } catch let error as JSONError {
            refusal = FlowMessage(code: "malformed", "In the body, \(error).")
        }
        return try settingsResponse(flow, of: session.identity, refusal: refusal)
    }

    func settingsResponse(
        _ flow: Flow, of identity: Identity, refusal: FlowMessage? = nil, secret: SealedPINSecret? = nil
    ) throws -> Response {
        let keys = try store.use { try $0.keys(of: identity.id) }
        return Response(
            refusal == nil ? 200 : 400, views.settings(flow, of: identity, keys: keys, refusal: refusal, secret: secret)
        )
    }

    func inviteFromSession() throws -> Response {
        let found = try signedInSession()
        guard configuration.allowsInvitations else { throw APIError.noInvitations }
        return try store.transaction { tables in
            let session = try lockSession(of: found.identity.id, in: tables)
            guard session.level == 2 else { throw APIError.noSecondFactor }
            return Response(201, try tables.invite(session.identity.id, from: session.id))
        }
    }

    private func changePassword(_ body: JSON, _ session: Session, _ flow: inout Flow) throws {
        var fields = try Fields(body, .ignoreUnknown)
        let password = try fields.required("password", as: SecretText.self).utf8
        try store.use { try check(session, may: .changePassword, in: $0) }
        let hash = try service.hashing.take(for: client?.subscriber, within: configuration.limits) {
            do {
                return try PasswordHash(of: password, leastCharacters: configuration.leastPasswordCharacters)
            } catch let refusal as APIError {
                throw FlowMessage(code: "unacceptable_password", refusal.reason)
            }
        }
        try commit(.changePassword, session, &flow) { current, tables in
            var identity = current.identity
            identity.password = hash
            try tables.update(identity)
            try tables.endSessions(of: identity.id, except: current.id)
        }
    }

    /// Makes a change under the identity's lock, if the session may make it then.
    func commit<Result>(
        _ privilege: Privilege, _ session: Session, _ flow: inout Flow, _ change: (Session, Tables) throws -> Result
    ) throws -> Result {
        var succeeded = flow
        let result = try store.transaction(telling: transientPayload()) { tables in
            try tables.markSucceeded(&succeeded)
            if privilege == .enrol { try tables.lockMachines() }
            let current = try lockSession(of: session.identity.id, in: tables)
            try check(current, may: privilege, in: tables)
            return try change(current, tables)
        }
        flow = succeeded
        return result
    }

    func check(_ session: Session, may privilege: Privilege, in tables: Tables) throws {
        func isRecent(_ time: Int, within seconds: Int = .max) -> Bool {
            time > tables.now - min(seconds, configuration.privilegedSeconds) && time <= tables.latest
        }
        let own = ownFactor(of: session.identity)
        guard privilege != .changePassword || own == .password else {
            throw APIError(403, .refreshRequired, "This identity has no password. Only an administrator can set one.")
        }
        guard isRecent(session.firstFactor) else {
            throw APIError(
                403, .refreshRequired,
                "The last sign-in is too long ago for this (privileged_session_max_age). Sign in again.")
        }
        // A key's session lies on the key's own device. If it could choose a PIN, or a password and then a PIN, the
        // device alone would be enough. Every ordinary sign-in proves the password first, so that counts only briefly.
        let term = session.has(.deviceKey) ? Self.secondsBesideKey : .max
        let hasOwnFactor = session.proofs.contains { $0.factor == own && isRecent($0.completed, within: term) }
        guard privilege == .remove || hasOwnFactor else {
            let factor = own == .password ? "password" : "an administrator's invitation"
            throw APIError(403, .refreshRequired, "A new key, PIN or password needs a recent sign-in by \(factor).")
        }
        // Rotation is the way back from a lockout, and an invitation from a lost device, so neither can need a key.
        let isExempt = privilege == .rotate || (own == .openingInvitation && hasOwnFactor)
        if !isExempt, session.level < 2, configuration.settingsNeedSecondFactor,
            try tables.needsSecondFactor(session.identity.id)
        {
            throw APIError.noSecondFactor
        }
    }
}
