import Attestation
import KeystoreDeviceAuthn
import KeystoreJSON

/// What users change themselves: their keys and their password.
extension Exchange {
    private static let secondsBesideKey: Int = 300

    /// What a session must be entitled to.
    private enum Privilege { case enrol, rotate, remove, changePassword }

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
            switch body["method"].flatMap({ try? String(json: $0, .ignoreUnknown) }).flatMap(Method.init) {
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

    private func apply(
        _ change: SettingsChange, _ nonce: Nonce, _ session: Session, _ flow: inout Flow
    ) throws -> SealedPINSecret? {
        switch change {
        case .register(let registration):
            let attempt = Attempt(.deviceKey, by: session.identity.id)
            return try logging("enrolment", attempt) { try enrol(registration, nonce, session, &flow, attempt) }
        case .remove(let id):
            try commit(.remove, session, &flow) { current, tables in
                try tables.remove(Self.key(id, of: current, in: tables))
                // Only a key that signed this session is known not to be lost.
                if !current.signers.contains(id) { try tables.setNeedsInvitation(true, for: current.identity.id) }
            }
            service.metrics.count(.removed)
            return nil
        case .rotate(let rotation):
            guard configuration.isEnabled else { throw FlowMessage.disabled }
            let secret = try commit(.rotate, session, &flow) { current, tables in
                let key = try Self.key(rotation.key, of: current, in: tables)
                try tables.tie(current, to: key.id)
                return try rotate(key, rotation, nonce, in: tables)
            }
            service.metrics.count(.rotated)
            return secret
        }
    }

    private func enrol(
        _ registration: Registration, _ nonce: Nonce, _ session: Session, _ flow: inout Flow, _ attempt: Attempt
    ) throws -> SealedPINSecret? {
        guard configuration.isEnabled else { throw FlowMessage.disabled }
        // Evidence is costly to check, so that happens between two looks at the session, and under no lock.
        try store.use { try check(session, may: .enrol, in: $0) }
        var key = try attestedKey(registration, nonce, for: session.identity.id)
        attempt.note(key)
        let secret = try registration.transportKey.map { try drawPINSecret(for: &key, transport: $0) }
        try commit(.enrol, session, &flow) { current, tables in
            try checkMachine(of: key, in: tables)
            guard try tables.keys(of: current.identity.id).count < configuration.maxKeys else {
                throw FlowMessage(
                    code: "too_many_keys",
                    "An account has at most \(configuration.maxKeys) keys (max_keys). Remove one.")
            }
            guard try tables.insert(key) else {
                throw FlowMessage(code: "duplicate_key", "This key is or was enrolled. Make a new one.")
            }
            try tables.setNeedsInvitation(false, for: current.identity.id)
            // The session is on the device that has this key, so an invitation's rights must end once that is lost.
            try tables.tie(current, to: key.id)
            try tables.announce(.enrolled, of: key)
        }
        service.metrics.count(.enrolled)
        return secret
    }

    /// The caller has just shown that it is on this machine, so it may see the id.
    private func checkMachine(of key: DeviceKey, in tables: Tables) throws {
        guard let objection = try objection(toMachineOf: key, in: tables) else { return }
        let standing = objection == .machineRevoked ? "revoked" : "not listed"
        throw FlowMessage(
            code: objection.rawValue,
            key.machine.map { "This machine is \(standing). Send your administrator its id, \($0.text)." }
                ?? "This server takes only keys in the TPMs of listed machines (require_listed_machine).")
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

    private func rotate(_ found: DeviceKey, _ rotation: Rotation, _ nonce: Nonce, in tables: Tables) throws
        -> SealedPINSecret
    {
        var key = found
        guard key.verification == .pin else {
            throw FlowMessage(code: "no_pin", "Only a key with a PIN can be rotated.")
        }
        guard accept(rotation.signature, of: nonce.rotationMessage(transportKey: rotation.transportKey), by: &key)
        else {
            throw FlowMessage(code: "bad_signature", "The key did not sign this nonce and this transport key.")
        }
        guard try isStillTrusted(key, in: tables) else {
            throw FlowMessage(code: "untrusted_key", "The key's attestation is no longer accepted. Enrol a new key.")
        }
        try checkMachine(of: key, in: tables)
        let secret = try drawPINSecret(for: &key, transport: rotation.transportKey)
        try tables.update(key)
        try tables.announce(.rotated, of: key)
        return secret
    }

    /// Makes a change under the identity's lock, if the session may make it then.
    private func commit<Result>(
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

    private func check(_ session: Session, may privilege: Privilege, in tables: Tables) throws {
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

    private static func key(_ id: KeyID, of session: Session, in tables: Tables) throws -> DeviceKey {
        guard let key = try tables.key(id), key.identity == session.identity.id else {
            throw FlowMessage(code: "unknown_key", "This account has no such key.")
        }
        return key
    }
}
