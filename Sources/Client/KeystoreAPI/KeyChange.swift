import KeystoreJSON

/// News of one alias. Counters and `Key.lastUsed` make none.
public struct KeyChange: Codable, Hashable, Sendable {
    /// What became of the alias.
    public struct Kind: Term, JSONCodable {
        /// A new key has this alias.
        public static let made: Kind = Kind(rawValue: "made")
        /// The key's attributes, certificates or policy have changed, or it has lost a method or been invalidated.
        public static let changed: Kind = Kind(rawValue: "changed")
        /// The key has left this alias for another.
        public static let renamedFrom: Kind = Kind(rawValue: "renamedFrom")
        /// A key has come to this alias from another.
        public static let renamedTo: Kind = Kind(rawValue: "renamedTo")
        /// The key is gone.
        public static let deleted: Kind = Kind(rawValue: "deleted")
        /// Those that this release knows.
        public static let allCases: [Kind] = [made, changed, renamedFrom, renamedTo, deleted]

        /// The word that the protocol uses.
        public let rawValue: String

        /// Takes any word, known or not.
        public init(rawValue: String) { self.rawValue = rawValue }
    }

    /// The alias that it concerns.
    public let alias: String
    /// What happened.
    public let kind: Kind

    package init(alias: String, kind: Kind) {
        self.alias = alias
        self.kind = kind
    }
}

extension KeyChange: JSONObject, JSONEncodable {
    package init(from fields: inout Fields) throws(JSONError) {
        alias = try fields.required("alias")
        kind = try fields.required("change")
    }

    package var json: JSON { JSON(["alias": alias, "change": kind]) }
}
