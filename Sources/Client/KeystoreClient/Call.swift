import KeystoreAPI
import KeystoreJSON
import KeystoreVarlink

/// One method call, and how to read its reply. The blocking and the `async` API both run these.
struct Call<Value: Sendable>: Sendable {
    let message: VarlinkCall
    /// It changes nothing, so it may be sent again when no reply came.
    let isRepeatable: Bool
    /// How long to wait for the reply. Most calls have no limit, since they may wait for a person or a TPM.
    var timeout: Duration?
    private let read: @Sendable (JSON) throws -> Value

    init(
        _ method: String, _ parameters: KeyValuePairs<String, (any JSONEncodable)?>, for use: Use? = nil,
        isRepeatable: Bool = false, more: Bool = false, read: @escaping @Sendable (JSON) throws -> Value
    ) {
        self.message = VarlinkCall(
            "io.keystored.\(method)", .object((use?.parameters ?? []) + JSON(parameters).members), more: more)
        self.isRepeatable = isRepeatable
        self.read = read
    }

    /// The method, and the key or secret that it is about.
    var lane: String {
        "\(message.method) \(message.parameters.text("alias") ?? message.parameters.text("name") ?? "")"
    }

    func value(of reply: VarlinkReply) throws(KeystoreError) -> Value { try reply.value(read) }
}

extension VarlinkReply {
    /// What `read` makes of its parameters, or its error.
    func value<Value>(_ read: (JSON) throws -> Value) throws(KeystoreError) -> Value {
        do {
            if let name = self.error { throw try KeystoreError(name: name, parameters: parameters) }
            return try read(parameters)
        } catch {
            throw error as? KeystoreError ?? .malformedReply(reason: "\(error)")
        }
    }
}

extension JSON {
    /// Reads a whole reply.
    func decoded<Value: JSONDecodable>() throws(JSONError) -> Value {
        try Value(json: self, .ignoreUnknown)
    }

    /// Reads one field of a reply.
    func decoded<Value: JSONDecodable>(_ name: String, as type: Value.Type = Value.self) throws(JSONError) -> Value {
        var fields = try Fields(self, .ignoreUnknown)
        return try fields.required(name, as: type)
    }
}
