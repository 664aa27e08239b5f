import KeystoreAPI
import KeystoreJSON
import SecretMemory

/// The parameters of one method, read into closed types and checked for sense in themselves.
///
/// A request is about the caller's own keys and user unless it names an `owner`. `Gate` decides whether it may.
package protocol Request: Sendable {
    /// A field that this leaves unread is refused.
    init(from fields: inout Fields) throws
}

/// For a method that has no parameters.
package struct EmptyRequest: Request {
    package init(from _: inout Fields) {}
}

/// Readers for the parameters that several methods share.
extension Fields {
    mutating func optionalBytes(_ name: String, limit: Int) throws -> SecretBytes? {
        let bytes = try optional(name, as: SecretBytes.self)
        try Self.check(name, size: bytes?.count ?? 0, limit: limit)
        return bytes
    }

    mutating func bytes(_ name: String, limit: Int) throws -> SecretBytes {
        guard let bytes = try optionalBytes(name, limit: limit) else {
            throw JSONError.field(path: name, problem: "is missing")
        }
        return bytes
    }

    mutating func optionalText(_ name: String, limit: Int) throws -> String? {
        let text = try optional(name, as: String.self)
        try Self.check(name, size: text?.utf8.count ?? 0, limit: limit)
        return text
    }

    /// The field `limit`, which defaults to `most`.
    mutating func limit(atMost most: Int) throws -> Int {
        let limit = try optional("limit") ?? most
        guard (1...most).contains(limit) else { throw JSONError.field(path: "limit", problem: "must be 1 to \(most)") }
        return limit
    }

    /// The field `requester`, a pid.
    mutating func requester() throws -> Int32? {
        guard let number = try optional("requester", as: Int.self) else { return nil }
        guard let pid = Int32(exactly: number), pid > 0 else {
            throw JSONError.field(path: "requester", problem: "must be a pid")
        }
        return pid
    }

    /// The field `prefix`, of aliases or of secrets' names.
    mutating func aliasPrefix() throws -> String { try optionalText("prefix", limit: Limits.alias) ?? "" }

    /// The field `uid`, as an owner.
    mutating func user() throws -> Owner? {
        guard let number = try optional("uid", as: Int.self) else { return nil }
        guard let uid = UInt32(exactly: number) else { throw JSONError.field(path: "uid", problem: "must be a uid") }
        return .user(uid)
    }

    private static func check(_ name: String, size: Int, limit: Int) throws(KeystoreError) {
        guard size <= limit else { throw .limitExceeded(what: "bytes in \(name)", limit: limit) }
    }
}
