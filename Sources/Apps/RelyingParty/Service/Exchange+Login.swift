import KeystoreCryptography
import KeystoreDeviceAuthn
import KeystoreJSON
import KeystorePOSIX
import SecretMemory

/// Opening, raising and ending sessions.
extension Exchange {
    /// Every failed device login takes at least this long, which hides the different work behind each cause.
    private static let refusalTime: Duration = .milliseconds(50)

    func beginLogin() throws -> Response {
        let session = try store.use { try self.session(in: $0) }
        let refreshes = try choices("refresh", among: ["true", "false"]).contains("true")
        let level = try choices("aal", among: ["aal1", "aal2"]).max() ?? "aal1"
        guard let session else {
            guard level == "aal1" else { throw APIError.noFirstFactor }
            return Response(views.login(try openFlow(.login, for: nil)))
        }
        guard refreshes || (level == "aal2" && session.level < 2) else {
            throw APIError(
                400, .sessionAlreadyAvailable, "There is a session already. Add refresh=true to prove it anew.")
        }
        return Response(views.login(try openFlow(level == "aal2" ? .stepUp : .refresh, for: session.identity.id)))
    }

    func submitLogin() throws -> Response {
        var flow = try flow(in: "flow", ofSettings: false).flow
        let body = try request.json()
        let method = body["method"].flatMap { try? String(json: $0, .ignoreUnknown) }.flatMap(Method.init)
        let outcome: Result<JSON, FlowMessage>
        switch (method, flow.purpose == .stepUp) {
        case (.password, false) where configuration.allowsPasswords: outcome = try logIn(withPassword: body, flow)
        case (.deviceKey, _): outcome = try logIn(withKey: body, &flow)
        case (.invitation, true) where configuration.allowsInvitations: outcome = try stepUp(withInvitation: body, flow)
        default:
            let enabled: [Method?: Bool] = [
                .password: configuration.allowsPasswords, .invitation: configuration.allowsInvitations,
            ]
            let setting = enabled[method] == false ? ": \(method?.rawValue ?? "") is not enabled" : ""
            let refusal = FlowMessage(code: "unknown_method", "The method is not one that this flow offers\(setting).")
            return Response(400, views.login(flow, refusal: refusal))
        }
        let result = (try? outcome.get()) == nil ? "refused" : "accepted"
        service.metrics.count(.logins, ["method": method?.rawValue ?? "", "result": result])
        return switch outcome {
        case .success(let reply): Response(reply)
        case .failure(let refusal): Response(400, views.login(flow, refusal: refusal))
        }
    }

    func logOut() throws -> Response {
        var fields = try Fields(request.json(), .ignoreUnknown)
        let token = try fields.required("session_token", as: SecretText.self).utf8
        guard try store.use({ try $0.endSession(token: token) }) else { throw APIError.inactiveSession }
        return .noContent
    }

    private func logIn(withPassword body: JSON, _ flow: Flow) throws -> Result<JSON, FlowMessage> {
        // The second is the former name of the first, which SDKs then send empty.
        let names = ["identifier", "password_identifier"].compactMap {
            try? body[$0].map { try String(json: $0, .ignoreUnknown) }
        }
        guard let typed = names.first(where: { !$0.isEmpty }) ?? names.first,
            names.allSatisfy({ $0.isEmpty || $0 == typed }),
            let password = body["password"].flatMap({ try? SecretText(json: $0, .ignoreUnknown) })
        else { return .failure(FlowMessage(code: "malformed", "Give one identifier and password, as strings.")) }
        let wrong = FlowMessage(MessageID.wrongPassword, "The identifier or the password is wrong.")
        guard let identifier = Identifier(typed) else { return .failure(wrong) }
        let address = try throttleName(identifier.text, at: client)
        let throttle = try store.use { try $0.isFamiliar(address) } ? address : throttleName(identifier.text, at: nil)
        let proved = try service.hashing.take(for: client?.subscriber, within: configuration.limits) {
            let identity = try store.transaction { tables in
                try tables.countGuess(at: throttle)
                return try tables.identity(named: identifier)
            }
            return try PasswordHash.matches(identity?.password, password.utf8) ? identity : nil
        }
        guard let id = proved?.id, id == flow.identity ?? id else { return .failure(wrong) }
        return try store.transaction { tables in
            guard let identity = try tables.identity(id, locking: true) else { return .failure(wrong) }
            try tables.forgetGuesses(at: throttle)
            return .success(try admit(identity, by: .password, flow, in: tables))
        }
    }

    private func logIn(withKey body: JSON, _ flow: inout Flow) throws -> Result<JSON, FlowMessage> {
        let start = Clocks.monotonic
        let claim = try? KeyClaim(json: body, .ignoreUnknown)
        let payload = try transientPayload()
        var reply: JSON?
        // Also when the database fails, since the guess may then have been tested and not counted.
        defer { if reply == nil { Clocks.sleep(for: max(start + Self.refusalTime - Clocks.monotonic, .zero)) } }
        // A refusal commits too: it has spent the nonce, and may have counted a failure.
        reply = try store.transaction(telling: payload) { tables in
            let nonce = try tables.spendNonce(of: &flow)
            guard let claim, let identity = try judge(claim, nonce, flow, in: tables) else {
                return nil
            }
            return try admit(identity, by: .deviceKey, keys: [claim.key], flow, in: tables)
        }
        if let reply { return .success(reply) }
        return .failure(FlowMessage(MessageID.deviceRefused, "The device could not be verified."))
    }

    private func stepUp(withInvitation body: JSON, _ flow: Flow) throws -> Result<JSON, FlowMessage> {
        let code = body[Method.invitation.rawValue].flatMap { try? SecretText(json: $0, .ignoreUnknown) }
        return try store.transaction { tables in
            guard let code, let session = try flow.identity.map({ try lockSession(of: $0, in: tables) }),
                let keys = try tables.redeemInvitation(code.utf8, in: session)
            else {
                return .failure(FlowMessage(MessageID.wrongInvitation, "The invitation is wrong, used or expired."))
            }
            return .success(try admit(session.identity, by: .invitation, keys: keys, flow, in: tables))
        }
    }

    /// Records what was proved, in the flow's session or in a new one. The identity's lock is held.
    ///
    /// Whoever has a copy of the old token has not proved this, so the session gets a new one. Only a key that steps
    /// up once more, as in a change of PIN, adds nothing to it.
    private func admit(_ identity: Identity, by method: Method, keys: [KeyID] = [], _ flow: Flow, in tables: Tables)
        throws -> JSON
    {
        let id: UUID
        let token: SecretBytes?
        if flow.purpose == .login {
            (id, token) = try tables.openSession(for: identity, lasting: configuration.sessionSeconds)
        } else {
            let session = try lockSession(of: identity.id, in: tables)
            let isRepeat = flow.purpose == .stepUp && method == .deviceKey && keys.allSatisfy(session.isSigned)
            id = session.id
            token = try isRepeat ? request.sessionToken : tables.replaceToken(of: id)
        }
        try tables.addProof(method, keys: keys, isFirstFactor: flow.purpose != .stepUp, to: id)
        // A key must not earn its holder more guesses at the password.
        if let client, method == .password { try tables.markFamiliar(throttleName(identity.identifier, at: client)) }
        guard let admitted = try tables.session(token: token) else { throw APIError.inactiveSession }
        return JSON(["session": views.session(admitted), "session_token": token.flatMap(SecretText.init)])
    }

    /// Keyed, because people type passwords into the wrong field. No identifier holds a zero byte.
    private func throttleName(_ identifier: String, at address: IPAddress?) throws -> [UInt8] {
        let salt = Array(identifier.utf8) + (address.map { [0] + $0.subscriber } ?? [])
        return try HKDF.derive(from: service.secrets.pinSecretKey, salt: salt, label: "devicebind/throttle/v1")
            .disclosed
    }
}
