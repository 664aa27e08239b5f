import DeviceAuthn
import JSON

/// Adding, removing and rotating an identity's own keys.
extension Exchange {
    func beginSettings() throws -> Response {
        let identity: Identity = try signedInSession().identity
        return try settingsResponse(openFlow(.settings, for: identity.id), of: identity)
    }

    func submitSettings() throws -> Response {
        var (flow, found): (Flow, Session?) = try flow(in: "flow", ofSettings: true)
        guard let session: Session = found else { throw APIError.inactiveSession }
        let body: JSON = try request.json()
        let refusal: FlowMessage
        do {
            guard body["method"].flatMap({ try? String(json: $0, .ignoreUnknown) }) == Method.deviceKey.rawValue else {
                throw FlowMessage(code: "unknown_method", "The only method of settings is deviceauthn.")
            }
            let nonce: Nonce = try store.transaction { try $0.spendNonce(of: &flow) }
            let secret: SealedPINSecret? = try apply(SettingsChange(json: body, .ignoreUnknown), nonce, session, &flow)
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
        let keys: [DeviceKey] = try store.use { try $0.keys(of: identity.id) }
        return Response(
            refusal == nil ? 200 : 400, views.settings(flow, of: identity, keys: keys, refusal: refusal, secret: secret)
        )
    }

    func inviteFromSession() throws -> Response {
        let found: Session = try signedInSession()
        return try store.transaction { tables in
            let session: Session = try tables.lockSession(found.id, of: found.identity.id)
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
            _ = try store.use { try keysOpen(to: session, needsSecondFactor: true, in: $0) }
            var key: DeviceKey = try attestedKey(registration, nonce, for: session.identity.id)
            let secret: SealedPINSecret? = try registration.transportKey.map {
                try drawPINSecret(for: &key, transport: $0)
            }
            try commit(.enrolled, session, &flow) { keys, tables in
                guard keys.count < configuration.maxKeys else {
                    throw FlowMessage(
                        code: "too_many_keys", "An account has at most \(configuration.maxKeys) keys. Remove one.")
                }
                guard try tables.insert(key) else {
                    throw FlowMessage(code: "duplicate_key", "This key is or was enrolled. Make a new one.")
                }
                try tables.announce(.enrolled, of: key)
            }
            return secret
        case .remove(let id):
            try commit(.removed, session, &flow) { try $1.remove(Self.key(id, among: $0)) }
            return nil
        case .rotate(let rotation):
            guard configuration.isEnabled else { throw FlowMessage.disabled }
            return try commit(.rotated, session, &flow) {
                try rotate(Self.key(rotation.key, among: $0), rotation, nonce, in: $1)
            }
        }
    }

    private func rotate(_ found: DeviceKey, _ rotation: Rotation, _ nonce: Nonce, in tables: Tables) throws
        -> SealedPINSecret
    {
        var key: DeviceKey = found
        guard key.verification == .pin else {
            throw FlowMessage(code: "no_pin", "Only a key with a PIN can be rotated.")
        }
        guard accept(rotation.signature, of: nonce.rotationMessage(transportKey: rotation.transportKey), by: &key)
        else {
            throw FlowMessage(code: "bad_signature", "The key did not sign this nonce and this transport key.")
        }
        guard isStillTrusted(key, at: tables.now) else {
            throw FlowMessage(code: "untrusted_key", "The key's attestation is no longer accepted. Enrol a new key.")
        }
        let secret: SealedPINSecret = try drawPINSecret(for: &key, transport: rotation.transportKey)
        try tables.update(key)
        try tables.announce(.rotated, of: key)
        return secret
    }

    /// Makes a change under the identity's lock, if the session may make it then.
    private func commit<Result>(
        _ event: KeyEvent, _ session: Session, _ flow: inout Flow, _ change: ([DeviceKey], Tables) throws -> Result
    ) throws -> Result {
        var succeeded: Flow = flow
        let result: Result = try store.transaction { tables in
            try tables.markSucceeded(&succeeded)
            let current: Session = try tables.lockSession(session.id, of: session.identity.id)
            // Rotation is the way back from a lockout, so it cannot need the key that is locked.
            return try change(keysOpen(to: current, needsSecondFactor: event != .rotated, in: tables), tables)
        }
        flow = succeeded
        service.metrics.count(event)
        return result
    }

    /// The identity's keys, if this session may change them.
    private func keysOpen(to session: Session, needsSecondFactor: Bool, in tables: Tables) throws -> [DeviceKey] {
        guard session.firstFactor > tables.now - configuration.privilegedSeconds else {
            throw APIError(403, .refreshRequired, "The last sign-in is too long ago for this. Sign in again.")
        }
        let keys: [DeviceKey] = try tables.keys(of: session.identity.id)
        guard session.level == 2 || keys.isEmpty || !needsSecondFactor || !configuration.settingsNeedSecondFactor else {
            throw APIError.noSecondFactor
        }
        return keys
    }

    private static func key(_ id: KeyID, among keys: [DeviceKey]) throws(FlowMessage) -> DeviceKey {
        guard let key: DeviceKey = keys.first(where: { $0.id == id }) else {
            throw FlowMessage(code: "unknown_key", "This account has no such key.")
        }
        return key
    }
}
