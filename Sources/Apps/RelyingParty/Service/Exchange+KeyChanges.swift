import KeystoreAttestation
import KeystoreDeviceAuthn

/// Adding, removing and rotating an identity's own keys.
extension Exchange {
    func apply(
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
            if let machine = key.machine { try tables.addTenant(current.identity.id, to: machine) }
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

    private static func key(_ id: KeyID, of session: Session, in tables: Tables) throws -> DeviceKey {
        guard let key = try tables.key(id), key.identity == session.identity.id else {
            throw FlowMessage(code: "unknown_key", "This account has no such key.")
        }
        return key
    }
}
