import KeystoreJSON

/// How a user stands for recovery.
package struct RecoveryState: Sendable {
    /// That of a kit made now. Nil without a recovery code.
    package var head: KitHead?
    /// When a store that a reset set aside last changed, if one has copies.
    package var setAside: Int?
    /// When the latest kit that the user has restored last changed.
    package var restored: Int?
    /// False if the machine's policy keeps the user's new records in the TPM.
    package var isAllowed: Bool = true

    package init() {}
}

extension RecoveryState: JSONObject, JSONEncodable {
    package init(from fields: inout Fields) throws(JSONError) {
        head = try fields.optional("head")
        setAside = try fields.optional("setAside")
        restored = try fields.optional("restored")
        isAllowed = try fields.required("allowed")
    }

    package var json: JSON { JSON(["head": head, "setAside": setAside, "restored": restored, "allowed": isAllowed]) }
}

/// A kit that a recovery code opens.
package struct KitSource: Sendable {
    package let head: KitHead
    /// The name of the store that holds its copies, if a reset set that aside.
    package let setAside: String?

    package init(head: KitHead, setAside: String?) {
        self.head = head
        self.setAside = setAside
    }
}

extension KitSource: JSONObject, JSONEncodable {
    package init(from fields: inout Fields) throws(JSONError) {
        head = try fields.required("head")
        setAside = try fields.optional("setAside")
    }

    package var json: JSON { JSON(["head": head, "setAside": setAside]) }
}

/// Some of the lines after a kit's head.
package struct KitPage: Sendable {
    package let lines: [String]
    /// Nil on the last page.
    package let next: Bytes?

    package init(lines: [String], next: Bytes?) {
        self.lines = lines
        self.next = next
    }
}

extension KitPage: JSONObject, JSONEncodable {
    package init(from fields: inout Fields) throws(JSONError) {
        lines = try fields.required("lines")
        next = try fields.optional("next")
    }

    package var json: JSON { JSON(["lines": lines, "next": next]) }
}
