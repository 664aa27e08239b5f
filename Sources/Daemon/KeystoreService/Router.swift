import KeystoreAPI
import KeystoreCore
import KeystoreJSON
import KeystoreVarlink
import SecretMemory

/// A Varlink interface: its description, and its methods.
struct Interface: Sendable {
    /// Reads a call's parameters and returns the work to do. The work runs only if no parameter was left unread.
    typealias Method = @Sendable (inout Parameters) throws -> () throws -> JSON

    let name: String
    let description: String
    let methods: [String: Method]
}

extension VarlinkCall {
    init(parsing message: SecretBytes) throws {
        try self.init(json: JSON(parsing: message, maxValues: Limits.valuesInCall), .refuseUnknown)
    }

    var isLock: Bool { method.isIdentical(to: "io.keystored.User.Lock") }
}

/// Finds the method that a call names.
package struct Router: Sendable {
    private let interfaces: [Interface]
    private let methods: [String: Interface.Method]

    package init(keeper: StoreKeeper) {
        let offered: [Interface] = [.keys(keeper), .user(keeper), .attestation(keeper)]
        interfaces = [.introspection(of: offered)] + offered
        methods = interfaces.reduce(into: [:]) { all, interface in
            for (name, method): (String, Interface.Method) in interface.methods {
                all["\(interface.name).\(name)"] = method
            }
        }
    }

    func perform(_ call: VarlinkCall, _ request: Request, replies: ReplyStream?) throws -> JSON {
        // Swift would take some other letters for ASCII ones, such as the kelvin sign for K.
        guard call.method.utf8.allSatisfy({ $0 < 0x80 }), let method: Interface.Method = methods[call.method] else {
            throw missing(call.method)
        }
        var parameters: Parameters = try Parameters(call.parameters, request, replies: replies)
        let work: () throws -> JSON = try method(&parameters)
        try parameters.fields.finish()
        return try work()
    }

    private func missing(_ qualified: String) -> KeystoreError {
        guard qualified.utf8.count <= 255, let dot: String.Index = qualified.lastIndex(of: ".") else {
            return .invalidParameter(parameter: "method", reason: "must be an interface's name, a dot and a method's")
        }
        let name: String = String(qualified[..<dot])
        return interfaces.contains { $0.name.isIdentical(to: name) }
            ? .methodNotFound(method: qualified) : .interfaceNotFound(interface: name)
    }
}
