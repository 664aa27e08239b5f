import KeystoreAPI
import KeystoreCore
import KeystoreJSON
import KeystoreVarlink
import SecretMemory

extension VarlinkCall {
    init(parsing message: SecretBytes) throws {
        try self.init(json: JSON(parsing: message, maxValues: Limits.valuesInCall), .refuseUnknown)
    }

    var isLock: Bool { method.isIdentical(to: "io.keystored.User.Lock") }

    /// The most that the reply to a change may take, if that can be far larger than the call.
    var largestReply: Int? { Self.largestReplies[method] }

    private static let largestReplies: [String: Int] =
        ["SetAttributes", "UpdateAttributes", "RenameKey", "RestrictKey"].reduce(
            into: [
                "io.keystored.Secrets.SetSecret": Limits.secretDescription,
                "io.keystored.Recovery.Restore": Limits.kitLinesInPage * Limits.restoreEntry,
            ]
        ) { $0["io.keystored.Keys.\($1)"] = Limits.keyDescription }
}

/// Finds the method that a call names.
package struct Router: Sendable {
    private static let signAtOnce: String = "io.keystored.Keys.SignAtOnce"

    private let stores: StoreManager
    private let handlers: [String: Handler]

    package init(stores: StoreManager) {
        self.stores = stores
        handlers = Interface.all.reduce(into: [:]) { all, interface in
            for (name, handler) in interface.handlers { all["\(interface.name).\(name)"] = handler }
        }
    }

    /// No work is done until every parameter has been read and understood.
    func perform(_ message: VarlinkCall, in call: Call, replies: ReplyStream?) throws -> JSON {
        try read(message)(CallContext(stores: stores, call: call, replies: replies))
    }

    /// What can be done for a sound call before its turn. That gives nil if the call must wait for its turn after all.
    func workAhead(on message: VarlinkCall) -> (@Sendable (Call) throws -> JSON?)? {
        let isAtOnce = message.method.isIdentical(to: Self.signAtOnce)
        guard !message.oneway, isAtOnce || message.method.isIdentical(to: "io.keystored.Keys.Sign"),
            let work = try? read(VarlinkCall(Self.signAtOnce, message.parameters))
        else { return nil }
        return { [stores] call in
            let result = try work(CallContext(stores: stores, call: call, replies: nil))
            return isAtOnce || !result.members.isEmpty ? result : nil
        }
    }

    func read(_ message: VarlinkCall) throws -> Handler.Work {
        // Swift would take some other letters for ASCII ones, such as the kelvin sign for K.
        var method = message.method
        guard method.withUTF8({ $0.reduce(0, |) < 0x80 }), let handler = handlers[method] else {
            throw missing(message.method)
        }
        var fields = try Fields(message.parameters, .refuseUnknown)
        let work = try handler.read(&fields)
        try fields.finish()
        return work
    }

    private func missing(_ qualified: String) -> KeystoreError {
        guard qualified.utf8.count <= 255, let dot = qualified.lastIndex(of: ".") else {
            return .invalidParameter(parameter: "method", reason: "must be an interface's name, a dot and a method's")
        }
        let name = String(qualified[..<dot])
        return Interface.all.contains { $0.name.isIdentical(to: name) }
            ? .methodNotFound(method: qualified) : .interfaceNotFound(interface: name)
    }
}
