import KeystoreJSON
import SecretMemory

/// The fields of a secret that a call gives. The others stay as they are, or get their defaults.
package struct SecretChange: Sendable {
    package var value: SecretBytes?
    package var label: String?
    package var attributes: SecretAttributes?
    package var contentType: String?
    /// In seconds since 1970.
    package var created: Int?
    package var modified: Int?

    package init(
        value: SecretBytes? = nil, label: String? = nil, attributes: SecretAttributes? = nil,
        contentType: String? = nil, created: Int? = nil, modified: Int? = nil
    ) {
        self.value = value
        self.label = label
        self.attributes = attributes
        self.contentType = contentType
        self.created = created
        self.modified = modified
    }

    package init(from fields: inout Fields) throws(JSONError) {
        value = try fields.optional("value")
        label = try fields.optional("label")
        attributes = try fields.optional("attributes")
        contentType = try fields.optional("contentType")
        created = try fields.optional("created")
        modified = try fields.optional("modified")
    }

    package var members: [JSON.Member] {
        JSON([
            "value": value, "label": label, "attributes": attributes, "contentType": contentType, "created": created,
            "modified": modified,
        ]).members
    }

    package func checkLimits() throws(KeystoreError) {
        let sizes = [
            ("bytes in value", value?.count, Limits.secretValue),
            ("bytes in label", label?.utf8.count, Limits.secretLabel),
            ("bytes in contentType", contentType?.utf8.count, Limits.contentType),
            ("attributes of a secret", attributes?.count, Limits.secretAttributes),
            ("bytes in attributes", attributes?.size, Limits.secretAttributeBytes),
        ]
        for (what, size, limit) in sizes where size ?? 0 > limit { throw .limitExceeded(what: what, limit: limit) }
        for (name, time) in [("created", created), ("modified", modified)]
        where !(0...Limits.latestTime).contains(time ?? 0) {
            throw .invalidParameter(parameter: name, reason: "must be in the years 1970 to 9999")
        }
    }
}
