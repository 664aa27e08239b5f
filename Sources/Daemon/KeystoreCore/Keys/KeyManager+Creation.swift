import KeystoreAPI
import KeystoreCryptography
import KeystorePolicyFiles
import KeystoreTPMStructures
import KeystoreText
import SecretMemory

/// Making keys, and taking them in.
extension KeyManager {
    package func create(_ request: CreateKeyRequest, in call: Call) throws -> Key {
        try add(request.key, request.type, .generated, replacing: request.replaces, in: call) {
            try $0.generate($1, call.requester)
        }
    }

    package func `import`(_ request: ImportKeyRequest, in call: Call) throws -> Key {
        let pair: KeyPair?
        do {
            pair = try KeyPair(pkcs8: request.pkcs8)
        } catch .invalidKey {
            throw KeystoreError.invalidParameter(parameter: "privateKey", reason: "must be unencrypted PKCS#8 in DER")
        }
        guard let pair else {
            throw KeystoreError.unsupported(
                what: "a private key that is not P-256, P-384, Ed25519, or RSA of 2048, 3072 or 4096 bits")
        }
        return try add(request.key, KeyType(pair.kind), .imported, replacing: nil, in: call) {
            do {
                try pair.checkSoundness()
            } catch CryptographyError.invalidKey {
                throw KeystoreError.invalidParameter(
                    parameter: "privateKey", reason: "has numbers that do not belong together, or more than two primes")
            }
            return try $0.adopt(pair, as: $1, call.requester)
        }
    }

    /// `obtain` is the slow part, which comes after every check of the caller's rights and room.
    private func add(
        _ new: NewKey, _ type: KeyType, _ origin: KeyOrigin, replacing replaced: Alias?,
        in call: Call, obtain: (any Engine, KeyTemplate) throws -> KeyMaterial
    ) throws -> Key {
        let owner = new.owner ?? call.caller.owner
        let action: Audit.Action =
            switch origin {
            case .generated: .create
            case .imported, .restored: .import
            }
        let purpose = try Gate.purpose(of: type, named: new.purpose)
        return try audit.recordingOutcome(of: Audit.Subject(action, new.alias, of: owner, by: call.caller)) {
            try Gate.checkManagement(by: call.caller, of: owner)
            let restrictions = Gate.withDefaults(new.restrictions, for: owner)
            let template = KeyTemplate(type, purpose, restrictions, origin)
            let (level, engine) = try engines.engine(
                for: template, at: Gate.level(of: new, under: settings.current.requirements(for: owner)))
            let enrollment = try check(
                restrictions, at: level, as: RecordName(owner: owner, alias: new.alias), call.requester)
            let claim = try claims.claim(for: owner)

            let material = try obtain(engine, template)
            let key = KeyFacts(
                id: try (material.publicKey.map(HashFunction.sha256.hash) ?? Random.bytes(32)).hex, type: type,
                purpose: purpose, level: level, publicKey: material.publicKey, origin: origin, isUnattested: true,
                isRecoverable: new.isRecoverable)
            let facts = RecordFacts(
                content: .key(key), restrictions: restrictions, created: time.wall, attributes: new.attributes,
                hasDefaultPolicy: new.restrictions.all.isEmpty, prints: enrollment.prints,
                pcrPolicy: try restrictions.pcrs == nil ? nil : engines.chip?.pcrPolicy(of: material.secret),
                hasMeasuredPCRs: restrictions.pcrs != nil)
            var record = GatedRecord(id: try .random(), owner: owner, alias: new.alias, facts: facts, payload: [])

            guard let pin = new.pin, let limit = restrictions.pinAttempts else {
                return try store.write(for: owner) {
                    try insert(record, holding: material.secret, enrollment, claim, in: $0)
                }
            }
            let predecessor = try replaced.flatMap { alias in
                try store.read(for: owner) { try $0.id(of: RecordName(owner: owner, alias: alias)) }
            }
            return try guards.make(
                for: GuardHolder(record), after: predecessor.map { GuardHolder(owner: owner, record: $0) }, secret: pin,
                limit: limit, requireTPM: new.requireTPMGuard, call.requester
            ) { tables, guardRecord, strong in
                record.facts.pin = guardRecord
                let secret = try record.wrappings.addingPinLayer(to: material.secret, strong: strong)
                return try insert(record, holding: secret, enrollment, claim, in: tables)
            }
        }
    }

    /// Puts to `Gate` all that can be known before the engine works. Returns what the user has for approving uses.
    private func check(_ restrictions: Restrictions, at level: KeyLevel, as name: RecordName, _ requester: Requester)
        throws -> Gate.Enrollment
    {
        try Gate.checkCreation(of: restrictions, at: level, for: name.owner)
        try Gate.checkRequirements(settings.current.requirements(for: name.owner), of: restrictions, at: level)
        try store.read(for: name.owner) { try $0.checkRoom(for: name, maxKeys: settings.current.maxKeys) }
        let enrollment = try enrollments.enrollment(of: name.owner, for: restrictions.methods)
        try Gate.checkEnrollment(enrollment, for: restrictions.methods)
        if !Gate.isInTPM(level) { try engines.checkChipIsStillOurs() }
        if let selection = restrictions.pcrs.map(PCRSelection.init) {
            try Gate.checkWorthBinding(
                to: selection, whoseValuesAre: engines.chip?.readPCRs(selection, requester) ?? [])
        }
        return enrollment
    }

    /// The store was not locked while the engine worked, so the room and the passcode are checked again.
    private func insert(
        _ record: GatedRecord, holding secret: SecretBytes, _ enrollment: Gate.Enrollment, _ claim: UIDClaims.Claim,
        in tables: Tables
    ) throws -> Key {
        try tables.checkRoom(for: record.name, maxKeys: settings.current.maxKeys)
        var enrollment = enrollment
        if enrollment.hasPasscode || !record.wrappings.classes.isEmpty {
            enrollment.hasPasscode = try record.owner.uid.flatMap(tables.user)?.passcode != nil
        }
        try Gate.checkEnrollment(enrollment, for: record.restrictions.methods)

        var record = record
        record.payload = try tables.payload(holding: secret, for: record)
        try claim.record(in: tables)
        try tables.insert(record, holding: secret)
        let leaseLeft = try record.restrictions.lease.map {
            try tables.lease(LeaseName($0, of: record.owner))?.advanced(to: Moment(time))?.secondsLeft ?? 0
        }
        return try Key(record, userHasPasscode: enrollment.hasPasscode, leaseSecondsLeft: leaseLeft)
    }
}
