import KeystoreAPI
import KeystoreJSON

/// What a record that holds a named secret says of it.
struct SecretFacts: Sendable {
    var label: String
    var attributes: SecretAttributes = SecretAttributes()
    var contentType: String = Secret.plainText
    var modified: Int = 0
    let isRecoverable: Bool
    /// How many values it has had.
    var version: Int = 0
}

extension SecretFacts: JSONObject, JSONEncodable {
    init(from fields: inout Fields) throws(JSONError) {
        label = try fields.required("label")
        attributes = try fields.required("attributes")
        contentType = try fields.required("contentType")
        modified = try fields.required("modified")
        isRecoverable = try fields.required("recoverable")
        version = try fields.required("version")
    }

    var json: JSON {
        JSON([
            "label": label, "attributes": attributes, "contentType": contentType, "modified": modified,
            "recoverable": isRecoverable, "version": version,
        ])
    }
}

extension Secret {
    init(_ record: GatedRecord, userHasPasscode: Bool) throws(KeystoreError) {
        self.init(name: record.alias.description, owner: record.owner.description, policy: record.restrictions.policy)
        describe(try record.secret, created: record.facts.created)
        enforcedBy = record.enforcedBy(userHasPasscode: userHasPasscode)
        hasPrevious = !record.previous.isEmpty
        invalidated = record.facts.invalidation != nil
    }

    /// A secret's facts are encrypted apart from its value, so they are authentic if they can be read at all.
    init(damaged row: RecordRow, _ deviceKey: DeviceKey) {
        self.init(lost: row.alias, of: row.owner)
        guard let facts = row.claimedFacts(deviceKey), case .secret(let secret) = facts.content else { return }
        policy = facts.restrictions.policy
        describe(secret, created: facts.created)
    }

    /// One of which only the name is known.
    init(lost name: String, of owner: Owner) {
        self.init(name: name, owner: owner.description, policy: Policy(accessibility: .always))
        damaged = true
    }

    private mutating func describe(_ facts: SecretFacts, created: Int) {
        label = facts.label
        exactAttributes = facts.attributes
        contentType = facts.contentType
        self.created = created
        modified = facts.modified
        recoverable = facts.isRecoverable
    }
}
