import KeystoreAPI
import KeystoreAttestation
import KeystoreJSON
import KeystoreTPMStructures
import KeystoreX509

/// Evidence about keys. The TPM proves where a key lives; its gates are only ever the daemon's word.
///
/// Evidence gives the policy that a key was made with. A later restriction has not held for all the key's life.
package struct Attester: Sendable {
    let authorization: KeyAuthorization
    let store: OpenStore
    let chip: (any Chip)?
    let claims: UIDClaims
    let descriptions: KeyDescriptions
    let audit: Audit
    let settings: Settings

    package func endorsement(_ request: GetEndorsementRequest, in call: Call) throws -> Endorsement {
        try withChip(to: .endorse, in: call) { chip in
            let (key, certificates) = try chip.endorsement(call.requester)
            let signer = try evidenceKey(of: call.caller.owner, in: request.scope) {
                let (secret, area) = try chip.makeAttestationKey(call.requester)
                return EvidenceKey(secret: secret, area: area.encoded)
            }
            return Endorsement(
                endorsementKey: key.encoded, endorsementCertificates: certificates, attestationKey: signer.area)
        }
    }

    package func machineID(in call: Call) throws -> String {
        try withChip(to: .endorse, in: call) { chip in
            guard let key = try chip.endorsement(call.requester).key.key else {
                throw KeystoreError.unsupported(what: "an endorsement key of this kind")
            }
            return try MachineID(endorsementKey: key).text
        }
    }

    package func certifyAttestationKey(_ request: CertifyAttestationKeyRequest, in call: Call) throws {
        let owner = call.caller.owner
        let answer = request.answer
        try withChip(to: .certify, in: call) { chip in
            let sealed = SealedCertificates(
                credential: Credential(blob: answer.credentialBlob, encryptedSeed: answer.encryptedSecret),
                sealed: answer.sealedCertificates)
            guard let scope = try? Scope(json: answer.scope.json, .refuseUnknown),
                var signer = try store.read(for: owner, { try $0.evidenceKey(of: owner, in: scope) }),
                let key = try chip.activate(sealed.credential, attestationKey: signer.secret, call.requester),
                let certificates = try? sealed.open(with: key, for: PublicArea(decoding: signer.area))
            else { throw KeystoreError.credentialRejected }
            signer.certificates = certificates
            try store.write(for: owner) { tables in
                // A purge meanwhile must not be undone.
                guard try tables.evidenceKey(of: owner, in: scope)?.area == signer.area else {
                    throw KeystoreError.credentialRejected
                }
                try tables.save(signer, of: owner, in: scope)
            }
        }
    }

    package func attestTPM(_ request: AttestTPMRequest, in call: Call) throws -> [UInt8] {
        let scope = request.scope
        let chip = try attestingChip(
            for: Audit.Subject(.attest, request.key.alias, of: call.caller.owner, by: call.caller))
        return try authorization.withKey(request.key, for: .attest, in: call) { record in
            let publicKey = try Gate.attestedKey(of: record.key, byTPM: true)
            guard let signer = try store.read(for: record.owner, { try $0.evidenceKey(of: record.owner, in: scope) }),
                !signer.certificates.isEmpty
            else { throw KeystoreError.attestationKeyNotCertified(scope: scope.description) }
            let key = try descriptions.key(record.asMade)
            try Gate.checkTPMMayVouch(forKeyWith: key.weakness)
            var enforcedBy = key.enforcedBy
            if let history = record.facts.history {
                enforcedBy[Restriction.Name.pinAttempts.rawValue] = history.firstPinEnforcer
            }
            let claims = TPMEvidence.Claims(
                owner: key.owner, policy: key.policy.json.text, enforcedBy: enforcedBy.json.text)
            return .withOpenKey { opened, requester in
                try noteEvidence(for: record)
                return try TPMEvidence.encode(
                    key: publicKey, claims: claims, isUserPresent: record.asMade.provesPresence,
                    scope: scope.description,
                    challenge: request.challenge, certificates: signer.certificates
                ) { try chip.certify(opened, attestationKey: signer.secret, extraData: $0, requester) }
            }
        }
    }

    package func attestX509(_ request: AttestX509Request, in call: Call) throws -> [[UInt8]] {
        try authorization.withKey(request.key, for: .attest, in: call) { record in
            let claim = try SoftwareClaim(record.asMade, publicKey: Gate.attestedKey(of: record.key, byTPM: false))
            let root = try evidenceKey(of: record.owner, in: nil) {
                let authority = try Authority(named: "keystored software attestation root")
                return EvidenceKey(secret: try authority.scalar(), certificates: [authority.certificate.der])
            }
            let authority = try Authority(scalar: root.secret, certificate: root.certificates.first ?? [])
            try noteEvidence(for: record)
            return .done(try claim.certificates(challenge: request.challenge, from: authority))
        }
    }

    /// It is on disk before the evidence leaves, so that `Gate.checkRenaming` never misses it.
    private func noteEvidence(for record: GatedRecord) throws {
        guard try record.key.isUnattested else { return }
        try store.change(record) { latest in
            guard latest.alias == record.alias else { throw KeystoreError.keyNotFound(alias: record.alias.description) }
            try latest.changeKey { $0.isUnattested = false }
        }
    }

    private func withChip<Result>(to action: Audit.Action, in call: Call, _ body: (any Chip) throws -> Result) throws
        -> Result
    {
        let subject = Audit.Subject(action, nil, of: call.caller.owner, by: call.caller)
        let chip = try attestingChip(for: subject)
        return try audit.recordingOutcome(of: subject) { try body(chip) }
    }

    private func attestingChip(for subject: Audit.Subject) throws -> any Chip {
        try audit.recordingRefusal(of: subject) {
            try Gate.checkAttestation(by: subject.owner, under: settings.current.requirements(for: subject.owner))
        }
        guard let chip else { throw KeystoreError.unsupported(what: "TPM evidence on a store without a TPM") }
        if let obstacle = chip.obstacle(to: KeyTemplate(.p256, for: .sign)) {
            throw KeystoreError.unsupported(what: "TPM evidence, which a P-256 key signs, since \(obstacle)")
        }
        return chip
    }

    /// The one that is stored, or else a new one. Of two that are made at once, both callers get the first.
    private func evidenceKey(of owner: Owner, in scope: Scope?, make: () throws -> EvidenceKey) throws -> EvidenceKey {
        let stored: EvidenceKey? = try store.read(for: owner) { tables in
            if let stored = try tables.evidenceKey(of: owner, in: scope) { return stored }
            try tables.checkRoom(for: scope, of: owner)
            return nil
        }
        if let stored { return stored }
        let claim = try claims.claim(for: owner)
        let made = try make()
        return try store.write(for: owner) { tables in
            if let first = try tables.evidenceKey(of: owner, in: scope) { return first }
            try claim.record(in: tables)
            try tables.save(made, of: owner, in: scope)
            return made
        }
    }
}
