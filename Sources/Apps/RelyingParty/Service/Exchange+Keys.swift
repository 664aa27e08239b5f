import KeystoreAttestation
import KeystoreCryptography
import KeystoreDatabase
import KeystoreDeviceAuthn
import KeystoreJSON
import KeystorePOSIX
import KeystoreText
import SecretMemory

/// What a device sends to log in.
struct KeyClaim: JSONObject {
    let key: KeyID
    let signature: [UInt8]
    let proof: SecretBytes?

    init(from fields: inout Fields) throws(JSONError) {
        key = try fields.required("client_key_id")
        signature = try fields.required("signature", as: Bytes.self).array
        proof = try fields.optional("pin_proof")
    }
}

/// Judging what an enrolled key has signed. The lock of its identity is held throughout.
extension Exchange {
    /// Whose login this is. No refusal but that of the PIN itself spends an attempt.
    func judge(_ claim: KeyClaim, _ nonce: Nonce, _ flow: Flow, _ attempt: Attempt, in tables: Tables) throws -> Result<
        Identity, Objection
    > {
        guard case (var key, let identity)? = try tables.lockKey(claim.key) else {
            attempt.key = claim.key
            return .failure(try tables.key(claim.key) == nil ? .unknownKey : .removedKey)
        }
        attempt.note(key)
        guard configuration.isEnabled else { return .failure(.disabled) }
        guard accept(claim.signature, of: nonce.bytes, by: &key) else { return .failure(.badSignature) }
        if let expected = flow.identity, identity.id != expected { return .failure(.otherIdentity) }
        if let objection = try objection(to: key, of: identity, in: tables) { return .failure(objection) }
        guard flow.purpose == .stepUp || mayBeFirstFactor(key) else { return .failure(.notFirstFactor) }
        guard (claim.proof != nil) == (key.verification == .pin) else { return .failure(.malformed) }
        var isProved = true
        if let proof = claim.proof {
            // A database that could take a success and not the lock would make the last guess free, again and again.
            let isLast = key.failures + 1 >= configuration.pinAttempts
            if isLast {
                try tables.sql.execute("SAVEPOINT guess")
                try tables.announce(.locked, of: key)
            }
            isProved = try proof == pinSecret(of: key).proof(for: key.id, nonce: nonce)
            service.metrics.count(.pinProofsTested)
            key.failures = isProved ? 0 : key.failures + 1
            if isLast, isProved {
                try tables.sql.execute("ROLLBACK TO guess")
            } else if isLast {
                key.state = .locked
                key.secret = nil
                service.metrics.count(.locked)
            }
        }
        if isProved { key.lastLogin = tables.now }
        try tables.update(key)
        return isProved ? .success(identity) : .failure(.wrongPIN)
    }

    /// Checks a signature. The caller must store `key`, whose counter it may have raised.
    func accept(_ signature: [UInt8], of message: [UInt8], by key: inout DeviceKey) -> Bool {
        guard key.platform == .ios else {
            return key.publicKey.isValid(signature: signature, for: message, hash: .sha256)
        }
        let counter = try? AppAttestAssertion(decoding: signature).verify(
            challenge: message, key: key.publicKey, lastCounter: key.counter, under: configuration.trust.apple)
        key.counter = counter ?? key.counter
        return counter != nil
    }

    /// Why a key does not count at present, whatever it signs.
    func objection(to key: DeviceKey, of identity: Identity, in tables: Tables) throws -> Objection? {
        guard identity.state == .active else { return .suspended }
        guard key.state == .confirmed else { return .lockedKey }
        guard try isStillTrusted(key, in: tables) else { return .untrustedKey }
        return try objection(toMachineOf: key, in: tables)
    }

    func objection(toMachineOf key: DeviceKey, in tables: Tables) throws -> Objection? {
        switch try key.machine.flatMap(tables.machine)?.state {
        case .listed: nil
        case .revoked: .machineRevoked
        case nil: !configuration.requiresListedMachine ? nil : key.machine == nil ? .noMachine : .machineNotListed
        }
    }

    /// Whether what let the key in still holds.
    func isStillTrusted(_ key: DeviceKey, in tables: Tables) throws -> Bool {
        let trust = configuration.trust
        if let end = key.relaxedUntil, !trust.isRelaxed || end <= tables.now { return false }
        do {
            switch key.platform {
            case .android:
                try trust.android.checkStanding(
                    of: key.chain.compactMap([UInt8].init(hex:)), key.provenance,
                    formerApps: key.provenance.words.isEmpty ? tables.formerAndroidApps() : [])
            case .ios: try trust.apple.checkStanding(of: key.provenance)
            case .linux: try trust.tpm.checkStanding(of: key.chain, key.provenance)
            }
            return true
        } catch is Refusal {
            return false
        }
    }

    /// Gives the key a fresh PIN secret, and returns that sealed for the device.
    func drawPINSecret(for key: inout DeviceKey, transport: PublicKey) throws -> SealedPINSecret {
        let secret = try PINSecret()
        key.secret = try AESGCM.wrap(
            secret.bytes, key: service.secrets.pinSecretKey, associatedData: Self.place(of: key))
        key.state = .confirmed
        key.failures = 0
        do {
            return try secret.sealed(to: transport, for: key.id)
        } catch {
            throw FlowMessage(code: "malformed", "transport_public_key is not a usable X25519 key.")
        }
    }

    private func pinSecret(of key: DeviceKey) throws -> PINSecret {
        try PINSecret(
            bytes: AESGCM.unwrap(
                key.secret ?? [], key: service.secrets.pinSecretKey, associatedData: Self.place(of: key)))
    }

    /// Binds an encrypted secret to its row.
    private static func place(of key: DeviceKey) -> [UInt8] {
        Array("devicebind/pin-secret/v1 \(key.identity?.text ?? "") \(key.id)".utf8)
    }

    func mayBeFirstFactor(_ key: DeviceKey) -> Bool {
        guard configuration.allowsFirstFactor else { return false }
        return switch (key.verification, key.platform) {
        case (.none, _): false
        case (.pin, _), (.platform, .android): true
        case (.platform, .ios): configuration.allowsIOSPlatformFirstFactor
        case (.platform, .linux): configuration.allowsLinuxPlatformFirstFactor
        }
    }
}
