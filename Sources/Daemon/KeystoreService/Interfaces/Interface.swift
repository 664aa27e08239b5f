import KeystoreAPI
import KeystoreCore
import KeystoreJSON

/// A Varlink interface: the text of its `.varlink` file, and a handler for each of its methods.
///
/// Programs rely on the names in those files. Add to them, and never rename or drop one.
struct Interface: Sendable {
    static let all: [Interface] = [introspection, keys, user, attestation, secrets, recovery]

    let name: String
    let description: String
    let handlers: [String: Handler]

    init(_ name: String, file: [UInt8], _ handlers: [String: Handler]) {
        self.name = name
        self.description = String(decoding: file, as: UTF8.self)
        self.handlers = handlers
    }
}

/// Turns one method into a call of the core.
struct Handler: Sendable {
    typealias Work = @Sendable (CallContext) throws -> JSON

    /// Reads the parameters into the method's request type.
    let read: @Sendable (inout Fields) throws -> Work

    init<Parameters: Request>(
        _: Parameters.Type, _ perform: @escaping @Sendable (Parameters, CallContext) throws -> JSON
    ) {
        read = { fields in
            let request = try Parameters(from: &fields)
            return { try perform(request, $0) }
        }
    }

    /// For a method whose reply is empty.
    static func withoutResult<Parameters: Request>(
        _ type: Parameters.Type, _ perform: @escaping @Sendable (Parameters, CallContext) throws -> Void
    ) -> Handler {
        Handler(type) { request, context in
            try perform(request, context)
            return JSON([:])
        }
    }
}

/// What a handler has besides its request.
struct CallContext {
    let stores: StoreManager
    let call: Call
    /// Nil unless the call was made with `more`.
    let replies: ReplyStream?

    /// Fails if the store does not open, or if the caller's uid has changed hands.
    func core() throws -> Core { try stores.core(for: call.caller) }

    func stream() throws(KeystoreError) -> ReplyStream {
        guard let replies else { throw .expectedMore }
        return replies
    }
}
