import KeystoreAPI
import KeystoreCore
import KeystoreJSON
import SecretMemory

/// A call's parameters, and the readers for those that several methods share.
struct Parameters {
    var fields: Fields
    /// The caller's request about its own keys, with nothing brought.
    let plain: Request

    private let replies: ReplyStream?

    init(_ json: JSON, _ request: Request, replies: ReplyStream?) throws(JSONError) {
        self.replies = replies
        fields = try Fields(json, .refuseUnknown)
        plain = request
    }

    /// The fields that say on whose behalf, and with what, a call is made.
    enum Extra { case owner, uid, pin, reason }

    mutating func request(with extras: Extra...) throws -> Request {
        var request: Request = plain
        for extra: Extra in extras {
            switch extra {
            case .owner: request.owner = try fields.optional("owner") ?? request.owner
            case .uid:
                guard let number: Int = try fields.optional("uid") else { continue }
                guard let uid: UInt32 = UInt32(exactly: number) else {
                    throw JSONError.field(path: "uid", problem: "must be a uid")
                }
                request.owner = .user(uid)
            case .pin: request.pin = try fields.optional("pin")
            case .reason:
                request.reason = try fields.optional("reason")
                try Self.check("reason", size: request.reason?.utf8.count ?? 0, limit: Limits.reason)
            }
        }
        return request
    }

    func stream() throws(KeystoreError) -> ReplyStream {
        guard let replies: ReplyStream else { throw .expectedMore }
        return replies
    }

    mutating func alias() throws -> Alias { try fields.required("alias") }

    mutating func optionalBytes(_ name: String, limit: Int) throws -> SecretBytes? {
        let bytes: SecretBytes? = try fields.optional(name)
        try Self.check(name, size: bytes?.count ?? 0, limit: limit)
        return bytes
    }

    mutating func bytes(_ name: String, limit: Int) throws -> SecretBytes {
        guard let bytes: SecretBytes = try optionalBytes(name, limit: limit) else {
            throw JSONError.field(path: name, problem: "is missing")
        }
        return bytes
    }

    mutating func context() throws -> [UInt8] {
        try optionalBytes("context", limit: Limits.context)?.withUnsafeBytes { Array($0) } ?? []
    }

    /// The field `limit`, which defaults to `most`.
    mutating func limit(atMost most: Int) throws -> Int {
        let limit: Int = try fields.optional("limit") ?? most
        guard (1...most).contains(limit) else { throw JSONError.field(path: "limit", problem: "must be 1 to \(most)") }
        return limit
    }

    private static func check(_ name: String, size: Int, limit: Int) throws(KeystoreError) {
        guard size <= limit else { throw .limitExceeded(what: "bytes in \(name)", limit: limit) }
    }
}
