import KeystoreJSON

/// An entry of the audit log.
public struct Event: Codable, Hashable, Sendable {
    /// Seconds since 1970.
    public let time: Int
    /// Whose key or passcode it concerns.
    public let owner: String
    /// Such as `create`, `sign` or `unlock`. `suppressed` stands for events that came too fast to be kept.
    public let operation: String
    /// The key or secret that it concerns, if any.
    public let alias: String?
    /// `ok`, or the name of the error.
    public let outcome: String
    /// The owner who made the call, if that was another.
    public let caller: String?
    /// The name of the process that made the call. The process chose it, so it proves nothing.
    public package(set) var program: String?
    /// That process, by the kernel's word.
    public package(set) var pid: Int?
    /// The alias that a `rename` asked for.
    public package(set) var newAlias: String?

    package init(time: Int, owner: String, operation: String, alias: String?, outcome: String, caller: String?) {
        self.time = time
        self.owner = owner
        self.operation = operation
        self.alias = alias
        self.outcome = outcome
        self.caller = caller
    }
}

extension Event: JSONObject, JSONEncodable {
    package init(from fields: inout Fields) throws(JSONError) {
        time = try fields.required("time")
        owner = try fields.required("owner")
        operation = try fields.required("operation")
        alias = try fields.optional("alias")
        outcome = try fields.required("outcome")
        caller = try fields.optional("caller")
        program = try fields.optional("program")
        pid = try fields.optional("pid")
        newAlias = try fields.optional("newAlias")
    }

    package var json: JSON {
        JSON([
            "time": time, "owner": owner, "operation": operation, "alias": alias, "outcome": outcome, "caller": caller,
            "program": program, "pid": pid, "newAlias": newAlias,
        ])
    }
}
