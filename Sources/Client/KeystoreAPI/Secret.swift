import KeystoreJSON

/// What can be known of a secret without its value. Its owner can read this while locked.
public struct Secret: Codable, Hashable, Sendable {
    /// Whether `setSecret` may only make a secret, or only change one.
    public struct Expectation: Term, JSONCodable {
        /// The name must be free.
        public static let absent: Expectation = Expectation(rawValue: "absent")
        /// The secret must exist.
        public static let present: Expectation = Expectation(rawValue: "present")
        /// Those that this release knows.
        public static let allCases: [Expectation] = [absent, present]

        /// The word that the protocol uses.
        public let rawValue: String

        /// Takes any word, known or not.
        public init(rawValue: String) { self.rawValue = rawValue }
    }

    package static let plainText: String = "text/plain"

    /// It follows the rules of an alias. A key may have the same one.
    public let name: String
    /// Such as `uid:1000`, `uid:1000/app:org.example.App` or `unit:nginx.service`.
    public let owner: String
    /// Words for people.
    public package(set) var label: String
    package var exactAttributes: SecretAttributes = SecretAttributes()
    /// A media type, such as `text/plain`.
    public package(set) var contentType: String = plainText
    /// It has an accessibility, and perhaps an authentication. Both are fixed for life.
    public package(set) var policy: Policy
    /// What enforces each field of `policy` that restricts the secret, by the field's name.
    public package(set) var enforcedBy: [String: Enforcer] = [:]
    /// Seconds since 1970.
    public package(set) var created: Int = 0
    /// Seconds since 1970.
    public package(set) var modified: Int = 0
    /// The value that was last replaced is still there.
    public package(set) var hasPrevious: Bool = false
    /// Its user's recovery code brings it back on any machine. Fixed for life.
    public package(set) var recoverable: Bool = false
    /// Its record was changed in the store. It can only be deleted.
    public package(set) var damaged: Bool = false
    /// Only a finger could approve it, and the user's prints have changed. It can only be deleted.
    public package(set) var invalidated: Bool = false

    /// What a search finds it by.
    public var attributes: [String: String] { exactAttributes.dictionary }

    package init(name: String, owner: String, policy: Policy) {
        self.name = name
        self.owner = owner
        self.label = name
        self.policy = policy
    }
}

extension Secret: JSONObject, JSONEncodable {
    package init(from fields: inout Fields) throws(JSONError) {
        name = try fields.required("name")
        owner = try fields.required("owner")
        label = try fields.required("label")
        exactAttributes = try fields.required("attributes")
        contentType = try fields.required("contentType")
        policy = try fields.required("policy")
        enforcedBy = try fields.required("enforcedBy")
        created = try fields.required("created")
        modified = try fields.required("modified")
        hasPrevious = try fields.required("hasPrevious")
        recoverable = try fields.required("recoverable")
        damaged = try fields.required("damaged")
        invalidated = try fields.optional("invalidated") ?? false
    }

    package var json: JSON {
        JSON([
            "name": name, "owner": owner, "label": label, "attributes": exactAttributes, "contentType": contentType,
            "policy": policy, "enforcedBy": enforcedBy, "created": created, "modified": modified,
            "hasPrevious": hasPrevious, "recoverable": recoverable, "damaged": damaged,
            "invalidated": invalidated ? true : nil,
        ])
    }
}

/// One page of secrets.
public struct SecretPage: Codable, Hashable, Sendable {
    /// The secrets on this page, in byte order of name.
    public let secrets: [Secret]
    /// Pass this as `after` to go on. Nil on the last page.
    public let next: String?

    package init(secrets: [Secret], next: String?) {
        self.secrets = secrets
        self.next = next
    }
}

extension SecretPage: JSONObject, JSONEncodable {
    package init(from fields: inout Fields) throws(JSONError) {
        secrets = try fields.required("secrets")
        next = try fields.optional("next")
    }

    package var json: JSON { JSON(["secrets": secrets, "next": next]) }
}
