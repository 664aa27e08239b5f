import KeystoreDeviceAuthn
import KeystoreJSON

/// Adding, removing and rotating an identity's own keys.
extension Exchange {
    private static let passwordSecondsBesideKey: Int = 300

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
            guard body["method"].flatMap({ try? String(json: $0, .ignoreUnknown) }) == Method.deviceKey.rawValue else {
                throw FlowMessage(code: "unknown_method", "The only method of settings is deviceauthn.")
            }
            let nonce = try store.transaction { try $0.spendNonce(of: &flow) }
            let secret = try apply(SettingsChange(json: body, .ignoreUnknown), nonce, session, &flow)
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
            guard configuration.isEnabled else { throw FlowMessage.disabled }
            // Evidence is costly to check, so that happens between two looks at the session, and under no lock.
            try store.use { try check(session, mayCause: .enrolled, in: $0) }
            var key = try attestedKey(registration, nonce, for: session.identity.id)
            let secret = try registration.transportKey.map {
                try drawPINSecret(for: &key, transport: $0)
            }
            try commit(.enrolled, session, &flow) { current, keys, tables in
                guard keys.count < configuration.maxKeys else {
                    throw FlowMessage(
                        code: "too_many_keys",
                        "An account has at most \(configuration.maxKeys) keys (max_keys). Remove one.")
                }
                guard try tables.insert(key) else {
                    throw FlowMessage(code: "duplicate_key", "This key is or was enrolled. Make a new one.")
                }
                try tables.setNeedsInvitation(false, for: current.identity.id)
                // The session is on the device that has this key, so it must not stay at aal2 once that is lost.
                if current.has(.invitation) {
                    try tables.addProof(.invitation, keys: [key.id], isFirstFactor: false, to: current.id)
                }
                try tables.announce(.enrolled, of: key)
            }
            return secret
        case .remove(let id):
            try commit(.removed, session, &flow) { current, keys, tables in
                try tables.remove(Self.key(id, among: keys))
                // Only a key that signed this session is known not to be lost.
                if !current.isSigned(by: id) { try tables.setNeedsInvitation(true, for: current.identity.id) }
            }
            return nil
        case .rotate(let rotation):
            guard configuration.isEnabled else { throw FlowMessage.disabled }
            return try commit(.rotated, session, &flow) { _, keys, tables in
                try rotate(Self.key(rotation.key, among: keys), rotation, nonce, in: tables)
            }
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
        let secret = try drawPINSecret(for: &key, transport: rotation.transportKey)
        try tables.update(key)
        try tables.announce(.rotated, of: key)
        return secret
    }

    /// Makes a change under the identity's lock, if the session may make it then.
    private func commit<Result>(
        _ event: KeyEvent, _ session: Session, _ flow: inout Flow,
        _ change: (Session, [DeviceKey], Tables) throws -> Result
    ) throws -> Result {
        var succeeded = flow
        let result = try store.transaction(telling: transientPayload()) { tables in
            try tables.markSucceeded(&succeeded)
            let current = try lockSession(of: session.identity.id, in: tables)
            try check(current, mayCause: event, in: tables)
            return try change(current, tables.keys(of: current.identity.id), tables)
        }
        flow = succeeded
        service.metrics.count(event)
        return result
    }

    private func check(_ session: Session, mayCause event: KeyEvent, in tables: Tables) throws {
        func isRecent(_ time: Int, within seconds: Int = .max) -> Bool {
            time > tables.now - min(seconds, configuration.privilegedSeconds) && time <= tables.latest
        }
        guard isRecent(session.firstFactor) else {
            throw APIError(
                403, .refreshRequired,
                "The last sign-in is too long ago for this (privileged_session_max_age). Sign in again.")
        }
        // A key's session lies on the key's own device. If it could choose a PIN, the device alone would be enough.
        // Every ordinary sign-in proves the password first, so that counts only briefly.
        let term = session.has(.deviceKey) ? Self.passwordSecondsBesideKey : .max
        let hasPassword = session.proofs.contains { $0.method == .password && isRecent($0.completed, within: term) }
        guard event == .removed || (hasPassword && configuration.allowsPasswords) else {
            throw APIError(403, .refreshRequired, "A new key or PIN needs a recent sign-in by password.")
        }
        // Rotation is the way back from a lockout, so it cannot need the key that is locked.
        if event != .rotated, session.level < 2, configuration.settingsNeedSecondFactor,
            try tables.needsSecondFactor(session.identity.id)
        {
            throw APIError.noSecondFactor
        }
    }

    private static func key(_ id: KeyID, among keys: [DeviceKey]) throws(FlowMessage) -> DeviceKey {
        guard let key = keys.first(where: { $0.id == id }) else {
            throw FlowMessage(code: "unknown_key", "This account has no such key.")
        }
        return key
    }
}
