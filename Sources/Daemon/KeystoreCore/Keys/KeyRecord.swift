import JSON
import KeystoreAPI

/// A key as the store holds it, once its tag has been checked.
struct KeyRecord: Sendable {
    let name: KeyName
    var facts: KeyFacts
    /// The engine's secret, inside its wrappings.
    var secret: [UInt8]

    var alias: String { name.alias.description }

    /// The key as callers see it.
    var description: Key {
        Key(
            alias: alias, owner: name.owner.description, id: facts.id, algorithm: facts.algorithm,
            purpose: facts.purpose, securityLevel: facts.securityLevel, publicKey: facts.publicKey,
            policy: facts.policy,
            origin: facts.origin, created: facts.created)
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
    }

    var json: JSON {
        JSON([
            "id": id, "algorithm": algorithm, "purpose": purpose, "securityLevel": securityLevel,
            "publicKey": publicKey.map(Bytes.init), "policy": policy, "origin": origin, "created": created,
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
            securityLevel: facts?.securityLevel ?? SecurityLevel(rawValue: unknown), publicKey: nil, policy: Policy(),
            origin: facts?.origin ?? Origin(rawValue: unknown), created: 0)
        invalidated = true
    }
}
