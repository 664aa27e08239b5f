import KeystoreClient
import KeystoreCryptography
import KeystoreDeviceAuthn
import KeystoreJSON
import KeystoreText

// Enrolling a key, and finishing an enrolment that was interrupted.

extension Transaction {
    func enroll(_ enrollment: Enrollment, newPIN: () throws -> NewPIN) throws -> KeyRecord {
        try checkKeystore(for: enrollment)
        let token = try token()
        let pin = enrollment.verification == .pin ? try newPIN() : nil
        let flow = try connection.open(.settings(token: token))
        try connection.checkOrigin(of: flow.action)
        _ = try flow.requiredNonce()
        // Once the server has a key of this device, a password cannot add another: that key is the way on.
        for record in state.records where try flow.lists(record.id) && workingKey(record.alias) != nil {
            return try finish(record, as: enrollment, pin: pin, in: flow, token: token)
        }
        return try register(enrollment, pin: pin, in: flow, token: token)
    }

    /// Makes `record` the account's key, in one write, and deletes the keys that it replaces.
    func commit(_ record: KeyRecord) throws -> KeyRecord {
        try update {
            $0.key = record
            $0.pending = nil
        }
        try deleteRetiredKeys()
        return record
    }

    private func checkKeystore(for enrollment: Enrollment) throws {
        guard !enrollment.deviceName.withoutSurroundingBlanks.isEmpty else {
            throw DeviceBindingError.invalidArgument(reason: "the device's name is empty")
        }
        guard enrollment.methods.allSatisfy(AuthenticationMethod.verifying.contains) else {
            throw DeviceBindingError.invalidArgument(
                reason: "only passcode, fingerprint and polkit show who approves a platform key")
        }
        let status = try keystore.status()
        if let problem = status.problem, status.algorithms.isEmpty {
            throw KeystoreError.backendUnavailable(reason: problem)
        }
        func isInTPM(_ algorithm: Algorithm) -> Bool { status.algorithms[algorithm]?.contains(.tpm) ?? false }
        guard enrollment.verification != .pin || enrollment.insecureAllowSoftware || isInTPM(.aes256) else {
            throw DeviceBindingError.pinNeedsTPM
        }
        guard enrollment.evidence != .tpm || isInTPM(.p256) else { throw DeviceBindingError.evidenceNeedsTPM }
    }

    /// For a key that both sides hold. A PIN secret that never arrived, or was lost since, is replaced by rotation.
    private func finish(
        _ record: KeyRecord, as enrollment: Enrollment, pin: NewPIN?, in flow: Flow, token: SecretBytes
    ) throws -> KeyRecord {
        let lacksSecret = try record.verification == .pin && unsealedBlobIfAny(of: record) == nil
        guard lacksSecret || record.id == state.pending?.id else { throw DeviceBindingError.alreadyEnrolled }
        guard record.verification == enrollment.verification else {
            throw DeviceBindingError.enrollmentUnfinished(record.verification, cause: nil)
        }
        if let policy = try workingKey(record.alias)?.policy, let methods = policy.authentication?.methods,
            record.verification == .platform, Set(methods) != Set(enrollment.methods)
        {
            let names = methods.map(\.rawValue).joined(separator: ",")
            throw DeviceBindingError.invalidArgument(
                reason: "the server has the key of an unfinished enrolment, whose methods are \(names)")
        }
        guard let pin else { return try commit(record) }
        var record = record
        record.allowsSoftware = enrollment.insecureAllowSoftware
        do {
            return try rotate(record, to: pin, in: flow, token: token)
        } catch DeviceBindingError.rotationUnfinished(let cause) {
            throw DeviceBindingError.enrollmentUnfinished(.pin, cause: cause)
        }
    }

    private func register(_ enrollment: Enrollment, pin: NewPIN?, in flow: Flow, token: SecretBytes) throws -> KeyRecord
    {
        guard let identity = flow.identity else { throw connection.badReply("the flow names no identity") }
        let seal = try pin.map { try prepareSeal($0, allowsSoftware: enrollment.insecureAllowSoftware) }
        let transportKey = pin == nil ? nil : try PrivateKey(generatingOn: .x25519)
        let record = try signingKey(for: enrollment, of: identity)
        let isResent = record.id == state.pending?.id
        let attestor = try Attestor(for: enrollment, in: self, token: token)
        var isSent = false
        do {
            let reply = try connection.submit(.settings(token: token), in: flow) { flow in
                let evidence = try attestor.evidence(
                    about: record.alias,
                    challenge: flow.requiredNonce().attestationChallenge(transportKey: transportKey?.publicKey))
                let request = JSON([
                    "device_name": record.name, "version": 1, "user_verification": record.verification,
                    "attestation_tpm": evidence.tpm, "certificate_chain_android": evidence.chain,
                    "pin_protected": transportKey.map { _ in true },
                    "transport_public_key": transportKey.map { Bytes($0.publicKey.point) },
                ])
                try update { $0.pending = record }
                isSent = true
                return JSON([
                    "method": "deviceauthn", record.usesLegacyFields ? "add" : "deviceauthn_register": request,
                ])
            }
            guard let seal, let transportKey else { return try commit(record) }
            return try commit(secret(in: reply, for: record.id, transportKey: transportKey), to: record, by: seal)
        } catch let error as DeviceBindingError where isSent && state.pending != nil {
            // A key that was sent before may be refused because that request has arrived after all.
            let mayBeEnrolled =
                error.leavesOutcomeOpen
                || (isResent && (try? connection.open(.settings(token: token)))?.lists(record.id) != false)
            if mayBeEnrolled { throw DeviceBindingError.enrollmentUnfinished(record.verification, cause: error) }
            try update { $0.pending = nil }
            throw error
        }
    }

    /// A pending key is sent again if it fits, so that its first request, arriving late, enrols no other key.
    private func signingKey(for enrollment: Enrollment, of identity: String) throws -> KeyRecord {
        let (alias, key) =
            try reusableKey(for: enrollment)
            ?? makeKey(.sign, level: enrollment.evidence == .tpm ? .tpm : nil, policy: enrollment.policy)
        guard let id = KeyID(key.id) else { throw KeystoreError.malformedReply(reason: "a key has no valid id") }
        return KeyRecord(
            alias: alias, id: id, identity: identity, name: enrollment.deviceName.withoutSurroundingBlanks,
            verification: enrollment.verification, usesLegacyFields: enrollment.usesLegacyFields,
            allowsSoftware: enrollment.insecureAllowSoftware)
    }

    private func reusableKey(for enrollment: Enrollment) throws -> (alias: KeyAlias, key: Key)? {
        guard let pending = state.pending, pending.verification == enrollment.verification,
            let key = try workingKey(pending.alias), key.policy.isEquivalent(to: enrollment.policy)
        else { return nil }
        return (pending.alias, key)
    }
}
