import KeystoreJSON

/// A call, as the client sends it.
package struct VarlinkCall: JSONObject, JSONEncodable, Sendable {
    /// The interface, a dot, and the method.
    package let method: String
    package let parameters: JSON
    /// The caller accepts several replies.
    package let more: Bool
    /// The caller wants no reply.
    package let oneway: Bool

    package init(_ method: String, _ parameters: JSON = .object([]), more: Bool = false) {
        self.method = method
        self.parameters = parameters
        self.more = more
        self.oneway = false
    }

    package init(from fields: inout Fields) throws(JSONError) {
        method = try fields.required("method")
        parameters = try fields.optional("parameters") ?? .object([])
        more = try fields.optional("more") ?? false
        oneway = try fields.optional("oneway") ?? false
        guard case .object = parameters else { throw .field(path: "parameters", problem: "must be an object") }
        guard try fields.optional("upgrade") != true else { throw .field(path: "upgrade", problem: "is not offered") }
    }

    package var json: JSON { JSON(["method": method, "parameters": parameters, "more": more ? true : nil]) }
}

/// A reply, as the service sends it.
package struct VarlinkReply: JSONObject, JSONEncodable, Sendable {
    package let parameters: JSON
    /// The error's qualified name, if the call failed.
    package let error: String?
    /// Further replies to the same call follow.
    package let continues: Bool

    package init(_ parameters: JSON, error: String? = nil, continues: Bool = false) {
        self.parameters = parameters
        self.error = error
        self.continues = continues
    }

    package init(from fields: inout Fields) throws(JSONError) {
        parameters = try fields.optional("parameters") ?? .object([])
        error = try fields.optional("error")
        continues = try fields.optional("continues") ?? false
    }

    package var json: JSON {
        guard error != nil || continues else { return .object([JSON.Member("parameters", parameters)]) }
        return JSON(["error": error, "parameters": parameters, "continues": continues ? true : nil])
    }
}
