import KeystoreJSON

/// What became of the records in a kit, or in the part of it that has been read.
package struct RestoreReport: Sendable {
    package struct Entry: Sendable {
        /// `key` or `secret`, or `unknown` if its copy is too damaged to tell.
        package let kind: String
        package let owner: String
        package let name: String
        /// Why it failed.
        package var reason: String?
        /// That of a key which was left behind.
        package var publicKey: [UInt8]?

        package init(kind: String, owner: String, name: String) {
            self.kind = kind
            self.owner = owner
            self.name = name
        }
    }

    package var restored: [Entry] = []
    package var present: [Entry] = []
    package var failed: [Entry] = []
    package var leftBehind: [Entry] = []
    /// The lines so far are a whole kit, just as it was written.
    package var isComplete: Bool = false
    /// What the next call goes on with.
    package var next: Bytes?

    package init() {}

    package mutating func add(_ later: RestoreReport) {
        restored += later.restored
        present += later.present
        failed += later.failed
        leftBehind += later.leftBehind
        isComplete = later.isComplete
        next = later.next
    }
}

extension RestoreReport: JSONObject, JSONEncodable {
    package init(from fields: inout Fields) throws(JSONError) {
        restored = try fields.required("restored")
        present = try fields.required("present")
        failed = try fields.required("failed")
        leftBehind = try fields.required("leftBehind")
        isComplete = try fields.required("complete")
        next = try fields.optional("next")
    }

    package var json: JSON {
        JSON([
            "restored": restored, "present": present, "failed": failed, "leftBehind": leftBehind,
            "complete": isComplete, "next": next,
        ])
    }
}

extension RestoreReport.Entry: JSONObject, JSONEncodable {
    package init(from fields: inout Fields) throws(JSONError) {
        kind = try fields.required("kind")
        owner = try fields.required("owner")
        name = try fields.required("name")
        reason = try fields.optional("reason")
        publicKey = try fields.optional("publicKey", as: Bytes.self)?.array
    }

    package var json: JSON {
        JSON(["kind": kind, "owner": owner, "name": name, "reason": reason, "publicKey": publicKey.map(Bytes.init)])
    }
}
