import KeystoreAPI
import KeystoreJSON

/// A secret behind gates, as the store holds it, once its tag has been checked.
///
/// Gates, guards, approvals, rewrapping and the audit log work on this, whatever the secret is.
struct GatedRecord: Sendable {
    let id: RecordID
    let owner: Owner
    var alias: Alias
    var facts: RecordFacts
    /// The secret, inside its wrappings. Empty once the record is invalidated.
    var payload: [UInt8]
    /// From the table `uses`, which no tag covers. It may be up to an hour behind `UseTimes`.
    var lastUsed: Int?
    /// A named secret's earlier value, wrapped as `payload` is. Empty if there is none.
    var previous: [UInt8] = []

    var name: RecordName { RecordName(owner: owner, alias: alias, kind: kind) }

    var restrictions: Restrictions { facts.restrictions }

    var kind: RecordKind {
        switch facts.content {
        case .key: .key
        case .secret: .secret
        }
    }

    var key: KeyFacts {
        get throws(KeystoreError) {
            switch facts.content {
            case .key(let key): key
            case .secret: throw .wrongPurpose(alias: alias.description)
            }
        }
    }

    var secret: SecretFacts {
        get throws(KeystoreError) {
            switch facts.content {
            case .key: throw .wrongPurpose(alias: alias.description)
            case .secret(let secret): secret
            }
        }
    }

    var isRecoverable: Bool {
        switch facts.content {
        case .key(let key): key.isRecoverable
        case .secret(let secret): secret.isRecoverable
        }
    }

    /// How many values a named secret has had.
    var version: Int {
        switch facts.content {
        case .key: 0
        case .secret(let secret): secret.version
        }
    }

    mutating func changeKey(_ change: (inout KeyFacts) -> Void) throws(KeystoreError) {
        var key = try key
        change(&key)
        facts.content = .key(key)
    }

    /// With an `id`, another key that has taken the alias is not the one that the caller means.
    func expecting(id: String?) throws(KeystoreError) -> GatedRecord {
        if let id, try id != key.id { throw .keyNotFound(alias: alias.description) }
        return self
    }

    func invalidated(_ reason: InvalidationReason) -> KeystoreError {
        reason == .damaged ? name.damaged : .keyInvalidated(alias: alias.description, reason: reason)
    }
}

/// The part of a record that is not secret: what it holds, its policy, and the state of its gates.
struct RecordFacts: Sendable {
    enum Content: Sendable {
        case key(KeyFacts)
        case secret(SecretFacts)
    }

    var content: Content
    var restrictions: Restrictions
    var created: Int
    var attributes: Attributes = Attributes()
    /// Its maker gave no policy, and nobody has restricted it since.
    var hasDefaultPolicy: Bool = false
    /// The guard of the record's PIN.
    var pin: GuardRecord?
    /// The digest of the user's fingerprints when the record got that method. Nil once they have changed, and for good.
    var prints: [UInt8]?
    /// The TPM's policy digest for the values of the record's PCRs. Format 1 has it only inside the payload.
    var pcrPolicy: [UInt8]?
    /// One of them was measured and cannot be reset. Format 1 did not check that.
    var hasMeasuredPCRs: Bool = false
    /// Counted only under `maxUses`.
    var uses: Int = 0
    var invalidation: InvalidationReason?
    var history: PolicyHistory?
}

/// What a record that holds a key says of it.
struct KeyFacts: Sendable {
    /// The protocol's `Key.id`.
    let id: String
    let type: KeyType
    let purpose: KeyPurpose
    let level: KeyLevel
    /// A SubjectPublicKeyInfo, unless the key is symmetric.
    let publicKey: [UInt8]?
    let origin: KeyOrigin
    /// In DER, leaf first.
    var certificates: [[UInt8]]?
    /// No evidence has been given for it. Format 1 did not note that, so its keys never have this.
    var isUnattested: Bool = false
    var isRecoverable: Bool = false
    /// It comes from format 1, whose keys do not say whether they are recoverable.
    var isLegacy: Bool = false
    /// A restored key's record in the store where it was made.
    var firstRecord: RecordID?
}

extension KeyFacts {
    fileprivate init(from fields: inout Fields) throws(JSONError) {
        let isRecoverable = try fields.optional("recoverable", as: Bool.self)
        try self.init(
            id: fields.required("id"), type: fields.required("algorithm"), purpose: fields.required("purpose"),
            level: fields.required("securityLevel"), publicKey: fields.optional("publicKey", as: Bytes.self)?.array,
            origin: fields.required("origin"),
            certificates: fields.optional("certificates", as: [Bytes].self)?.map(\.array),
            isUnattested: fields.optional("unattested") ?? false, isRecoverable: isRecoverable ?? false,
            isLegacy: isRecoverable == nil,
            firstRecord: fields.optional("firstRecord", as: Bytes.self).map { RecordID(bytes: $0.array) })
    }
}

extension RecordFacts: JSONObject, JSONEncodable {
    init(from fields: inout Fields) throws(JSONError) {
        content =
            if let secret: SecretFacts = try fields.optional("secret") { .secret(secret) } else {
                .key(try KeyFacts(from: &fields))
            }
        restrictions = try fields.required("policy")
        created = try fields.required("created")
        attributes = try fields.optional("attributes") ?? Attributes()
        hasDefaultPolicy = try fields.optional("defaultPolicy") ?? false
        pin = try fields.optional("guard")
        prints = try fields.optional("prints", as: Bytes.self)?.array
        pcrPolicy = try fields.optional("pcrPolicy", as: Bytes.self)?.array
        hasMeasuredPCRs = try fields.optional("measuredPCRs") ?? false
        uses = try fields.optional("uses") ?? 0
        invalidation = try fields.optional("invalidated")
        history = try fields.optional("history")
    }

    var json: JSON {
        switch content {
        case .key(let key):
            JSON([
                "id": key.id, "algorithm": key.type, "purpose": key.purpose, "securityLevel": key.level,
                "publicKey": key.publicKey.map(Bytes.init), "policy": restrictions, "origin": key.origin,
                "created": created, "guard": pin, "prints": prints.map(Bytes.init), "uses": uses == 0 ? nil : uses,
                "invalidated": invalidation, "certificates": key.certificates?.map(Bytes.init),
                "pcrPolicy": pcrPolicy.map(Bytes.init), "measuredPCRs": hasMeasuredPCRs ? true : nil,
                "defaultPolicy": hasDefaultPolicy ? true : nil,
                "attributes": attributes.values.isEmpty ? nil : attributes, "history": history,
                "unattested": key.isUnattested ? true : nil, "recoverable": key.isLegacy ? nil : key.isRecoverable,
                "firstRecord": key.firstRecord.map { Bytes($0.bytes) },
            ])
        case .secret(let secret):
            JSON([
                "secret": secret, "policy": restrictions, "created": created, "prints": prints.map(Bytes.init),
                "invalidated": invalidation,
            ])
        }
    }
}
