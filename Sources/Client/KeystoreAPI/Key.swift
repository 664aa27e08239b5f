import KeystoreJSON

/// What can be known of a key. No call gives its private part.
public struct Key: Codable, Hashable, Sendable {
    /// The name that its owner gave it.
    public package(set) var alias: String
    /// Such as `uid:1000`, `uid:1000/app:org.example.App` or `unit:nginx.service`.
    public package(set) var owner: String
    /// SHA-256 of `publicKey` in lowercase hexadecimal; random for a symmetric key.
    public package(set) var id: String
    /// Its kind.
    public package(set) var algorithm: Algorithm
    /// The one thing that it may do.
    public package(set) var purpose: Purpose
    /// Where it is used.
    public package(set) var securityLevel: SecurityLevel
    /// The SubjectPublicKeyInfo, in DER. A symmetric key has none.
    public package(set) var publicKey: [UInt8]?
    /// When it works.
    public package(set) var policy: Policy
    /// What enforces each field of `policy` that restricts the key, by the field's name.
    public package(set) var enforcedBy: [String: Enforcer] = [:]
    /// Whether it has ever been outside the keystore.
    public package(set) var origin: Origin
    /// Its user's recovery code brings it back on any machine. Fixed for life.
    public package(set) var recoverable: Bool = false
    /// Release 0.1.0 made it, and did not record whether its accessibility was chosen.
    package var legacy: Bool = false
    /// In DER, leaf first.
    public package(set) var certificates: [[UInt8]]?
    /// Text that programs keep with the key. It is not secret, and restricts nothing in the daemon.
    public package(set) var attributes: [String: String] = [:]
    /// Seconds since 1970.
    public package(set) var created: Int
    /// When it was last used, in seconds since 1970. A crash can set this back by up to an hour.
    public package(set) var lastUsed: Int?
    /// When its policy was last made stricter, in seconds since 1970. Nil if it still has the one that it was made with.
    public package(set) var restricted: Int?
    /// The key will never work again, and can only be deleted.
    public package(set) var invalidated: Bool = false
    /// The policy's methods that have ended for good, as `fingerprint` does when the user's prints change.
    public package(set) var lostMethods: [AuthenticationMethod] = []
    /// Set when the policy has `maxUses`.
    public package(set) var usesLeft: Int?
    /// Set when the policy has `pinAttempts`.
    public package(set) var pinAttemptsLeft: Int?
    /// Set when the policy has `lease`.
    public package(set) var leaseSecondsLeft: Int?
    /// Set for a key in a TPM whose firmware is known to give it away. It is a sentence that says how.
    public package(set) var weakness: String?
    /// Whether the key's PCRs differ now from those that it is bound to. Set only if the daemon was asked to look.
    package var pcrsChanged: Bool?

    package init(
        alias: String, owner: String, id: String, algorithm: Algorithm, purpose: Purpose, securityLevel: SecurityLevel,
        publicKey: [UInt8]?, policy: Policy, origin: Origin, created: Int
    ) {
        self.alias = alias
        self.owner = owner
        self.id = id
        self.algorithm = algorithm
        self.purpose = purpose
        self.securityLevel = securityLevel
        self.publicKey = publicKey
        self.policy = policy
        self.origin = origin
        self.created = created
    }
}

extension Key: JSONObject, JSONEncodable {
    package init(from fields: inout Fields) throws(JSONError) {
        alias = try fields.required("alias")
        owner = try fields.required("owner")
        id = try fields.required("id")
        algorithm = try fields.required("algorithm")
        purpose = try fields.required("purpose")
        securityLevel = try fields.required("securityLevel")
        publicKey = try fields.optional("publicKey", as: Bytes.self)?.array
        policy = try fields.required("policy")
        enforcedBy = try fields.required("enforcedBy")
        origin = try fields.required("origin")
        recoverable = try fields.optional("recoverable") ?? false
        legacy = try fields.optional("legacy") ?? false
        certificates = try fields.optional("certificates", as: [Bytes].self)?.map(\.array)
        attributes = try fields.optional("attributes") ?? [:]
        created = try fields.required("created")
        lastUsed = try fields.optional("lastUsed")
        restricted = try fields.optional("restricted")
        invalidated = try fields.required("invalidated")
        lostMethods = try fields.optional("lostMethods") ?? []
        usesLeft = try fields.optional("usesLeft")
        pinAttemptsLeft = try fields.optional("pinAttemptsLeft")
        leaseSecondsLeft = try fields.optional("leaseSecondsLeft")
        weakness = try fields.optional("weakness")
        pcrsChanged = try fields.optional("pcrsChanged")
    }

    package var json: JSON {
        JSON([
            "alias": alias, "owner": owner, "id": id, "algorithm": algorithm, "purpose": purpose,
            "securityLevel": securityLevel, "publicKey": publicKey.map(Bytes.init), "policy": policy,
            "enforcedBy": enforcedBy, "origin": origin, "recoverable": recoverable, "legacy": legacy ? true : nil,
            "certificates": certificates?.map(Bytes.init),
            "created": created, "lastUsed": lastUsed, "restricted": restricted,
            "invalidated": invalidated, "usesLeft": usesLeft, "pinAttemptsLeft": pinAttemptsLeft,
            "lostMethods": lostMethods.isEmpty ? nil : lostMethods, "attributes": attributes.isEmpty ? nil : attributes,
            "leaseSecondsLeft": leaseSecondsLeft, "weakness": weakness, "pcrsChanged": pcrsChanged,
        ])
    }
}

/// One part of a listing, in byte order of alias.
public struct KeyPage: Codable, Hashable, Sendable {
    /// The keys in this part.
    public let keys: [Key]
    /// Pass this as `after` for the next part. Nil at the end.
    public let next: String?

    package init(keys: [Key], next: String?) {
        self.keys = keys
        self.next = next
    }
}

extension KeyPage: JSONObject, JSONEncodable {
    package init(from fields: inout Fields) throws(JSONError) {
        keys = try fields.required("keys")
        next = try fields.optional("next")
    }

    package var json: JSON { JSON(["keys": keys, "next": next]) }
}

extension Algorithm {
    /// The purpose of a key that is made without naming one.
    package var defaultPurpose: Purpose { self == .aes256 ? .seal : .sign }

    /// The hash under a signature for which none is named.
    package var defaultHash: HashAlgorithm { self == .p384 ? .sha384 : .sha256 }
}
