import Attestation
import KeystoreAPI
import KeystoreCryptography
import KeystoreJSON
import PolicyFiles
import SecretMemory
import TPMStructures
import X509

/// Evidence about keys. The TPM proves where a key lives; its gates are only ever the daemon's word.
extension Custodian {
    package func endorsement(in scope: Scope, for request: Request) throws -> Endorsement {
        try audit.watch("endorse", nil, for: request, kind: .key) {
            let chip: any Chip = try attestingChip(for: request)
            let (key, certificates): (PublicArea, [[UInt8]]) = try chip.endorsement(request.turn)
            let attestor: Attestor = try attestor(of: request.owner, in: scope) {
                let (secret, area): (SecretBytes, PublicArea) = try chip.makeAttestationKey(request.turn)
                return Attestor(secret: secret, area: area.encoded)
            }
            return Endorsement(
                endorsementKey: key.encoded, endorsementCertificates: certificates, attestationKey: attestor.area)
        }
    }

    package func certifyAttestationKey(_ answer: AttestationKeyCredential, for request: Request) throws {
        try audit.watch("certify", nil, for: request, kind: .key) {
            let chip: any Chip = try attestingChip(for: request)
            guard let scope = try? Scope(json: answer.scope.json, .refuseUnknown) else {
                throw KeystoreError.credentialRejected
            }
            let sealed: SealedCertificates = SealedCertificates(
                credential: Credential(blob: answer.credentialBlob, encryptedSeed: answer.encryptedSecret),
                sealed: answer.sealedCertificates)
            guard var attestor = try store.read(for: request.owner, { try $0.attestor(of: request.owner, in: scope) }),
                let key = try chip.activate(sealed.credential, attestationKey: attestor.secret, request.turn),
                let certificates = try? sealed.open(with: key, for: PublicArea(decoding: attestor.area))
            else { throw KeystoreError.credentialRejected }
            attestor.certificates = certificates
            try store.write(for: request.owner) { tables in
                // A purge meanwhile must not be undone.
                guard try tables.attestor(of: request.owner, in: scope)?.area == attestor.area else {
                    throw KeystoreError.credentialRejected
                }
                try tables.save(attestor, of: request.owner, in: scope)
            }
        }
    }

    package func attestTPM(_ alias: Alias, challenge: [UInt8], in scope: Scope, for request: Request) throws -> [UInt8]
    {
        try audit.watch(Operation.attest.rawValue, alias, for: request, kind: .key) {
            let chip: any Chip = try attestingChip(for: request)
            let (record, publicKey): (KeyRecord, PublicHalf) = try attestableKey(alias, for: request)
            guard record.facts.securityLevel == .tpm else {
                throw KeystoreError.unsupported(what: "TPM evidence for a software key; make the key at the level tpm")
            }
            guard let attestor = try store.read(for: request.owner, { try $0.attestor(of: request.owner, in: scope) }),
                !attestor.certificates.isEmpty
            else { throw KeystoreError.attestationKeyNotCertified(scope: scope.description) }
            let key: Key = try key(alias, for: request)
            let claims: TPMEvidence.Claims = TPMEvidence.Claims(
                owner: key.owner, policy: key.policy.json.text, enforcedBy: key.enforcedBy.json.text)
            // Without a lasting approval, a key that asks gets this far only if the user has just said yes.
            let isUserPresent: Bool = key.policy.authentication?.validSeconds == 0
            var passage: Passage = try Passage(to: record, .attest, for: request, in: self)
            return try passage.run { opened, turn in
                try TPMEvidence.encode(
                    key: publicKey, claims: claims, isUserPresent: isUserPresent,
                    scope: scope.description,
                    challenge: challenge, certificates: attestor.certificates
                ) { try chip.certify(opened, attestationKey: attestor.secret, extraData: $0, turn) }
            }
        }
    }

    package func attestX509(_ alias: Alias, challenge: [UInt8], for request: Request) throws -> [[UInt8]] {
        try audit.watch(Operation.attest.rawValue, alias, for: request, kind: .key) {
            try checkAttestation(for: request)
            let (record, publicKey): (KeyRecord, PublicHalf) = try attestableKey(alias, for: request)
            let root: Attestor = try attestor(of: request.owner, in: nil) {
                let authority: Authority = try Authority(named: "keystored software attestation root")
                return Attestor(secret: try authority.scalar(), certificates: [authority.certificate.der])
            }
            return try SoftwareClaim(record, publicKey: publicKey).certificates(
                challenge: challenge, from: Authority(scalar: root.secret, certificate: root.certificates.first ?? []))
        }
    }

    private func checkAttestation(for request: Request) throws {
        try Gate.checkAttestation(
            by: request.caller, of: request.owner, under: settings.current.requirements(for: request.owner))
    }

    private func attestingChip(for request: Request) throws -> any Chip {
        try checkAttestation(for: request)
        guard let chip, chip.algorithms.contains(.p256) else {
            throw KeystoreError.unsupported(what: "TPM evidence on a store without a TPM that has P-256")
        }
        return chip
    }

    private func attestableKey(_ alias: Alias, for request: Request) throws -> (KeyRecord, publicKey: PublicHalf) {
        let record: KeyRecord = try store.record(KeyName(owner: request.owner, alias: alias))
        try Gate.checkFitness(of: record, for: .attest)
        guard let publicKey: PublicHalf = record.facts.publicKey.flatMap(PublicHalf.init(der:)) else {
            throw KeystoreError.unsupported(what: "evidence for a symmetric key")
        }
        return (record, publicKey)
    }

    /// The one that is stored, or else a new one. Of two that are made at once, both callers get the first.
    private func attestor(of owner: Owner, in scope: Scope?, make: () throws -> Attestor) throws -> Attestor {
        let stored: Attestor? = try store.read(for: owner) { tables in
            if let stored = try tables.attestor(of: owner, in: scope) { return stored }
            try tables.checkRoom(for: scope, of: owner)
            return nil
        }
        if let stored { return stored }
        let account = try accounts.claim(for: owner)
        let made: Attestor = try make()
        return try store.write(for: owner) { tables in
            if let first = try tables.attestor(of: owner, in: scope) { return first }
            try account.record(in: tables)
            try tables.save(made, of: owner, in: scope)
            return made
        }
    }
}

extension SoftwareClaim {
    fileprivate init(_ key: KeyRecord, publicKey: PublicHalf) {
        let policy: Policy = key.facts.policy
        let methods: [AuthenticationMethod] = policy.authentication?.methods ?? []
        self.init(publicKey: publicKey, owner: key.name.owner.description, created: key.facts.created)
        signs = key.facts.purpose == .sign
        (notBefore, notAfter, maxUses) = (policy.notBefore, policy.notAfter, policy.maxUses)
        authenticators = methods.reduce(0) { $0 | ($1 == .fingerprint ? 2 : 1) }
        authenticationTimeout = policy.authentication?.validSeconds ?? 0
        needsUnlockedDevice = policy.accessibility == .whenUnlocked
        let isExpressed: Bool =
            policy.accessibility != .afterFirstUnlock && !methods.contains(.polkit) && policy.pinAttempts == nil
            && policy.pcrs == nil
            && policy.lease == nil
        self.policy = isExpressed ? nil : policy.json.text
    }
}
