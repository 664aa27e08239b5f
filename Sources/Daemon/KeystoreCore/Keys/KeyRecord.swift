import KeystoreAPI
import KeystoreJSON

/// A key as the store holds it, once its tag has been checked.
struct KeyRecord: Sendable {
    let name: KeyName
    var facts: KeyFacts
    /// The engine's secret, inside its wrappings. Empty once the key is invalidated.
    var secret: [UInt8]

    var alias: String { name.alias.description }

    /// The key as callers see it.
    func description(userHasPasscode: Bool) -> Key {
        var key: Key = Key(
            alias: alias, owner: name.owner.description, id: facts.id, algorithm: facts.algorithm,
            purpose: facts.purpose,
            securityLevel: facts.securityLevel, publicKey: facts.publicKey, policy: facts.policy, origin: facts.origin,
            created: facts.created)
        key.invalidated = facts.invalidation != nil
        key.certificates = facts.certificates
        key.usesLeft = facts.usesLeft
        key.pinAttemptsLeft = facts.pin?.attemptsLeft
        for field in facts.policy.restrictions {
            key.enforcedBy[field] =
                switch field {
                case "accessibility" where userHasPasscode, "authentication" where facts.policy.isInPasscodeClass:
                    .cryptography
                case "pinAttempts": facts.pin?.enforcer
                case "pcrs": facts.pcrsProtect ? .tpm : .daemon
                default: .daemon
                }
        }
        return key
    }
}

/// The part of a record that is not secret.
struct KeyFacts: Sendable {
    let id: String
    let algorithm: Algorithm
    let purpose: Purpose
    let securityLevel: SecurityLevel
    let publicKey: [UInt8]?
    let policy: Policy
    let origin: Origin
    let created: Int
    /// The guard of the key's PIN.
    var pin: GuardRecord?
    /// The digest of the user's fingerprints when the key was made. Nil once they have changed, and for good.
    var prints: [UInt8]?
    /// The TPM's policy digest for the values of the key's PCRs. Format 1 has it only inside the secret.
    var pcrPolicy: [UInt8]?
    /// One of them was measured and cannot be reset. Format 1 did not check that.
    var hasMeasuredPCRs: Bool = false
    /// Its maker gave no policy.
    var hasDefaultPolicy: Bool = false
    /// Counted only if the policy has `maxUses`.
    var uses: Int = 0
    var invalidation: InvalidationReason?
    /// In DER, leaf first.
    var certificates: [[UInt8]]?

    var kind: KeyKind { KeyKind(algorithm, purpose, policy) }

    /// Whether each use is an event in the audit log.
    var logsUses: Bool { !hasDefaultPolicy && policy != Policy(accessibility: .always) }

    var usesLeft: Int? { policy.maxUses.map { max($0 - uses, 0) } }

    /// The id alone does not say: a key can be deleted and imported again, behind other gates.
    func areOfSameKey(as other: KeyFacts) -> Bool {
        id == other.id
            && (origin == .generated && other.origin == .generated
                || (origin, created, purpose, securityLevel, policy)
                    == (other.origin, other.created, other.purpose, other.securityLevel, other.policy))
    }

    /// The ways to approve a use that the key still has.
    var methods: [AuthenticationMethod] {
        policy.authentication?.methods.filter { $0 != .fingerprint || prints != nil } ?? []
    }
}

extension KeyFacts: JSONObject, JSONEncodable {
    init(from fields: inout Fields) throws(JSONError) {
        id = try fields.required("id")
        algorithm = try fields.required("algorithm")
        purpose = try fields.required("purpose")
        securityLevel = try fields.required("securityLevel")
        publicKey = try fields.optional("publicKey", as: Bytes.self)?.array
        policy = try fields.required("policy")
        origin = try fields.required("origin")
        created = try fields.required("created")
        pin = try fields.optional("guard")
        prints = try fields.optional("prints", as: Bytes.self)?.array
        pcrPolicy = try fields.optional("pcrPolicy", as: Bytes.self)?.array
        hasMeasuredPCRs = try fields.optional("measuredPCRs") ?? false
        hasDefaultPolicy = try fields.optional("defaultPolicy") ?? false
        uses = try fields.optional("uses") ?? 0
        invalidation = try fields.optional("invalidated")
        certificates = try fields.optional("certificates", as: [Bytes].self)?.map(\.array)
    }

    var json: JSON {
        JSON([
            "id": id, "algorithm": algorithm, "purpose": purpose, "securityLevel": securityLevel,
            "publicKey": publicKey.map(Bytes.init), "policy": policy, "origin": origin, "created": created,
            "guard": pin,
            "prints": prints.map(Bytes.init), "uses": uses == 0 ? nil : uses, "invalidated": invalidation,
            "certificates": certificates?.map(Bytes.init), "pcrPolicy": pcrPolicy.map(Bytes.init),
            "measuredPCRs": hasMeasuredPCRs ? true : nil, "defaultPolicy": hasDefaultPolicy ? true : nil,
        ])
    }
}

extension Key {
    /// What a listing says of a row whose tag is wrong: enough to recognise it and delete it, and no public key or
    /// policy that someone might rely on.
    init(damaged alias: String, of owner: Owner, claiming facts: KeyFacts?) {
        let unknown: String = "unknown"
        self.init(
            alias: alias, owner: owner.description, id: "", algorithm: facts?.algorithm ?? Algorithm(rawValue: unknown),
            purpose: facts?.purpose ?? Purpose(rawValue: unknown),
            securityLevel: facts?.securityLevel ?? SecurityLevel(rawValue: unknown), publicKey: nil,
            policy: Policy(accessibility: .always),
            origin: facts?.origin ?? Origin(rawValue: unknown), created: 0)
        invalidated = true
    }
}
