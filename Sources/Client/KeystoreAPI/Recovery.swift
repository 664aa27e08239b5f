import KeystoreJSON

/// How a user stands for recovery.
package struct RecoveryState: Sendable {
    /// That of a kit made now. Nil without a recovery code.
    package var head: KitHead?
    /// The latest kits that this store has given. It knows none from after the time of a backup that was put back.
    package var exported: [KitHead] = []
    /// The latest kits of other stores from which everything has come back.
    package var restored: [KitHead] = []
    /// When the user's kit last changed in a store that a reset set aside, or 0 if only other uids have one there.
    package var setAside: Int?
    /// The user's apps that have records.
    package var apps: [String] = []
    /// False if the machine's policy keeps the user's new records in the TPM.
    package var isAllowed: Bool = true

    package init() {}
}

extension RecoveryState: JSONObject, JSONEncodable {
    package init(from fields: inout Fields) throws(JSONError) {
        head = try fields.optional("head")
        setAside = try fields.optional("setAside")
        exported = try fields.required("exported")
        restored = try fields.required("restored")
        apps = try fields.required("apps")
        isAllowed = try fields.required("allowed")
    }

    package var json: JSON {
        JSON([
            "head": head, "setAside": setAside, "exported": exported, "restored": restored, "apps": apps,
            "allowed": isAllowed,
        ])
    }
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
