import KeystoreJSON

/// A call that waits for the user's approval.
public struct Prompt: Hashable, Sendable {
    public let id: String
    /// Who asks, in the daemon's words.
    public let caller: String
    /// For display: an invisible character is written as an escape, such as `\u{200b}`.
    public let alias: String
    /// `sign`, `seal`, `unseal`, `agree`, `attest`, or `unlock` when the key needs its user unlocked first.
    public let operation: String
    /// The caller's own words, which prove nothing.
    public let reason: String?
    /// The ways to approve that are open now.
    public let methods: [AuthenticationMethod]

    package init(
        id: String, caller: String, alias: String, operation: String, reason: String?, methods: [AuthenticationMethod]
    ) {
        self.id = id
        self.caller = caller
        self.alias = alias
        self.operation = operation
        self.reason = reason
        self.methods = methods
    }
}

extension Prompt: JSONObject, JSONEncodable {
    package init(from fields: inout Fields) throws(JSONError) {
        id = try fields.required("id")
        caller = try fields.required("caller")
        alias = try fields.required("alias")
        operation = try fields.required("operation")
        reason = try fields.optional("reason")
        methods = try fields.required("methods")
    }

    package var json: JSON {
        JSON(["id": id, "caller": caller, "alias": alias, "operation": operation, "reason": reason, "methods": methods])
    }
}

/// What a prompter is told.
@nonexhaustive
public enum PromptEvent: Hashable, Sendable {
    case opened(Prompt)
    /// The prompt was answered or withdrawn, or its time ran out.
    case ended(id: String)
}

extension PromptEvent: JSONEncodable {
    package var json: JSON {
        switch self {
        case .opened(let prompt): JSON(["prompt": prompt])
        case .ended(let id): JSON(["ended": id])
        }
    }
}
