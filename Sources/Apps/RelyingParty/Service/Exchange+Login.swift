import KeystoreCryptography
import KeystoreDeviceAuthn
import KeystoreJSON
import KeystorePOSIX
import SecretMemory

/// Opening, raising and ending sessions.
extension Exchange {
    /// A failed login by key or invitation takes this long at least, which hides the different work behind each cause.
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
        let method = body.text("method").flatMap(Method.init)
        let attempt = Attempt(method, by: flow.identity)
        return try logging("login", attempt) {
            let isStepUp = flow.purpose == .stepUp
            let outcome: Result<JSON, Objection> =
                switch method {
                case .password where !isStepUp && configuration.allowsPasswords:
                    try logIn(withPassword: body, flow, attempt)
                case .deviceKey: try logIn(withKey: body, &flow, attempt)
                case .invitation where isStepUp && configuration.allowsInvitations:
                    try stepUp(withInvitation: body, flow)
                case .invitation where configuration.allowsOpeningInvitations:
                    try logIn(withInvitation: body, flow, attempt)
                default: .failure(.unknownMethod)
                }
            if case .failure(let objection) = outcome { attempt.cause = objection.rawValue }
            if let method, attempt.cause != Objection.unknownMethod.rawValue {
                service.metrics.count(.logins, ["method": method.rawValue, "result": attempt.result])
            }
            return switch outcome {
            case .success(let reply): Response(reply)
            case .failure(let objection): Response(400, views.login(flow, refusal: message(for: objection, method)))
            }
        }
    }

    func logOut() throws -> Response {
        var fields = try Fields(request.json(), .ignoreUnknown)
        let token = try fields.required("session_token", as: SecretText.self).utf8
        guard try store.use({ try $0.endSession(token: token) }) else { throw APIError.inactiveSession }
        return .noContent
    }

    /// Each method has one message for all that could tell a stranger something.
    private func message(for objection: Objection, _ method: Method?) -> FlowMessage {
        guard let method, objection != .unknownMethod else {
            let setting: String? =
                switch method {
                case .password: configuration.allowsPasswords ? nil : "password"
                case .invitation: configuration.allowsInvitations ? "first_factor" : "lookup_secret"
                case .deviceKey, nil: nil
                }
            let cause = setting.map { ": \($0) is not enabled" } ?? ""
            return FlowMessage(code: "unknown_method", "The method is not one that this flow offers\(cause).")
        }
        return switch method {
        case .password where objection == .malformed:
            FlowMessage(code: "malformed", "Give one identifier and password, as strings.")
        case .password: FlowMessage(MessageID.wrongPassword, "The identifier or the password is wrong.")
        case .deviceKey: FlowMessage(MessageID.deviceRefused, "The device could not be verified.")
        case .invitation: FlowMessage(MessageID.wrongInvitation, "The invitation is wrong, used or expired.")
        }
    }

    private func logIn(withPassword body: JSON, _ flow: Flow, _ attempt: Attempt) throws -> Result<JSON, Objection> {
        // The second is the former name of the first, which SDKs then send empty.
        let names = ["identifier", "password_identifier"].compactMap(body.text)
        guard let typed = names.first(where: { !$0.isEmpty }) ?? names.first,
            names.allSatisfy({ $0.isEmpty || $0 == typed }),
            let password = body["password"].flatMap({ try? SecretText(json: $0, .ignoreUnknown) })
        else { return .failure(.malformed) }
        guard let identifier = Identifier(typed) else { return .failure(.unknownIdentity) }
        let address = try throttleName(identifier.text, at: client)
        let throttle = try store.use { try $0.isFamiliar(address) } ? address : throttleName(identifier.text, at: nil)
        let (found, matches) = try service.hashing.take(for: client?.subscriber, within: configuration.limits) {
            let identity = try store.transaction { tables in
                let identity = try tables.identity(named: identifier)
                attempt.identity = identity?.id
                try tables.countGuess(at: throttle)
                return identity
            }
            return (identity, try PasswordHash.matches(identity?.password, password.utf8))
        }
        guard let found else { return .failure(.unknownIdentity) }
        guard matches else { return .failure(found.password == nil ? .noPassword : .wrongPassword) }
        // Here too, so that a suspended user's right password takes no longer than a wrong one.
        if let objection = objection(to: found, in: flow) { return .failure(objection) }
        return try store.transaction { tables in
            // The password was tested under no lock, and may have been changed meanwhile.
            guard let identity = try tables.identity(found.id, locking: true),
                identity.password?.stored == found.password?.stored
            else { return .failure(.wrongPassword) }
            if let objection = objection(to: identity, in: flow) { return .failure(objection) }
            try tables.forgetGuesses(at: throttle)
            return .success(try record(.password, of: identity, flow, in: tables))
        }
    }

    private func logIn(withKey body: JSON, _ flow: inout Flow, _ attempt: Attempt) throws -> Result<JSON, Objection> {
        let claim = try? KeyClaim(json: body, .ignoreUnknown)
        // A refusal commits too: it has spent the nonce, and may have counted a failure.
        return try refusingSlowly(telling: transientPayload()) { tables in
            let nonce = try tables.spendNonce(of: &flow)
            guard let claim else { return .failure(.malformed) }
            return switch try judge(claim, nonce, flow, attempt, in: tables) {
            case .success(let identity):
                .success(try record(.deviceKey, keys: [claim.key], of: identity, flow, in: tables))
            case .failure(let objection): .failure(objection)
            }
        }
    }

    private func logIn(withInvitation body: JSON, _ flow: Flow, _ attempt: Attempt) throws -> Result<JSON, Objection> {
        guard let code = Self.invitation(in: body),
            let typed = body.text("identifier")
        else { return .failure(.malformed) }
        return try refusingSlowly { tables in
            guard let id = try Identifier(typed).flatMap(tables.identity(named:))?.id,
                let identity = try tables.identity(id, locking: true)
            else { return .failure(.unknownIdentity) }
            attempt.identity = id
            if let objection = objection(to: identity, in: flow) { return .failure(objection) }
            guard !configuration.hasPassword(identity) else { return .failure(.hasPassword) }
            guard try tables.redeemOpeningInvitation(code, of: id) else { return .failure(.wrongInvitation) }
            return .success(try record(.openingInvitation, of: identity, flow, in: tables))
        }
    }

    private func stepUp(withInvitation body: JSON, _ flow: Flow) throws -> Result<JSON, Objection> {
        try store.transaction { tables in
            guard let code = Self.invitation(in: body),
                let session = try flow.identity.map({ try lockSession(of: $0, in: tables) }),
                let keys = try tables.redeemInvitation(code, in: session)
            else { return .failure(.wrongInvitation) }
            return .success(try record(.invitation, keys: keys, of: session.identity, flow, in: tables))
        }
    }

    private static func invitation(in body: JSON) -> SecretBytes? {
        body[Method.invitation.rawValue].flatMap { try? SecretText(json: $0, .ignoreUnknown) }?.utf8
    }

    private func objection(to identity: Identity, in flow: Flow) -> Objection? {
        if let expected = flow.identity, identity.id != expected { return .otherIdentity }
        return identity.state == .active ? nil : .suspended
    }

    /// A transaction whose refusal takes `refusalTime`. So does its failure, since a guess may then have been tested and
    /// not counted.
    private func refusingSlowly(telling payload: JSON? = nil, _ body: (Tables) throws -> Result<JSON, Objection>) throws
        -> Result<JSON, Objection>
    {
        let end = Clocks.monotonic + Self.refusalTime
        let outcome = Result { try store.transaction(telling: payload, body) }
        if (try? outcome.get().get()) == nil { Clocks.sleep(for: max(end - Clocks.monotonic, .zero)) }
        return try outcome.get()
    }

    /// Records what was proved, in the flow's session or in a new one. The identity's lock is held.
    ///
    /// Whoever has a copy of the old token has not proved this, so the session gets a new one. Only a key that steps
    /// up once more, as in a change of PIN, adds nothing to it.
    private func record(_ factor: Factor, keys: [KeyID] = [], of identity: Identity, _ flow: Flow, in tables: Tables)
        throws -> JSON
    {
        let id: UUID
        let token: SecretBytes?
        if flow.purpose == .login {
            (id, token) = try tables.openSession(for: identity, lasting: configuration.sessionSeconds)
        } else {
            let session = try lockSession(of: identity.id, in: tables)
            let isRepeat = flow.purpose == .stepUp && factor == .deviceKey && keys.allSatisfy(session.signers.contains)
            id = session.id
            token = try isRepeat ? request.sessionToken : tables.replaceToken(of: id)
        }
        try tables.addProof(factor, keys: keys, isFirstFactor: flow.purpose != .stepUp, to: id)
        // A key must not earn its holder more guesses at the password.
        if let client, factor == .password { try tables.markFamiliar(throttleName(identity.identifier, at: client)) }
        guard let session = try tables.session(token: token) else { throw APIError.inactiveSession }
        return JSON(["session": views.session(session), "session_token": token.flatMap(SecretText.init)])
    }

    /// Keyed, because people type passwords into the wrong field. No identifier holds a zero byte.
    private func throttleName(_ identifier: String, at address: IPAddress?) throws -> [UInt8] {
        let salt = Array(identifier.utf8) + (address.map { [0] + $0.subscriber } ?? [])
        return try HKDF.derive(from: service.secrets.pinSecretKey, salt: salt, label: "devicebind/throttle/v1")
            .disclosed
    }
}
