import KeystoreJSON

/// A call that waits for the user's approval.
public struct Prompt: Codable, Hashable, Sendable {
    /// Names the prompt in an answer.
    public let id: String
    /// Who asks, in the daemon's words.
    public let caller: String
    /// For display: an invisible character is written as an escape, such as `\u{200b}`.
    public let alias: String
    /// `sign`, `seal`, `unseal`, `agree`, `decrypt`, `attest`, `restrict`, `getSecret`, or `unlock` when the user must
    /// unlock first.
    public let operation: String
    /// The caller's own words, which prove nothing.
    public let reason: String?
    /// The ways to approve that are open now.
    public package(set) var methods: [AuthenticationMethod]
    /// The caller's owner, such as `uid:1000` or `uid:1000/app:org.example.App`. This is the kernel's word.
    public package(set) var owner: String?
    /// The calling process. It chooses its own name and arguments.
    public package(set) var pid: Int32?
    /// The process that the caller says it acts for. An app's word on that is not passed on.
    public package(set) var requester: Int32?
    /// How long an approval will serve the same owner's calls with this key. Nil if it serves this call alone.
    public package(set) var validSeconds: Int?
    /// The call gave an approval scope, and a lasting approval serves only calls that give the same.
    public package(set) var isScoped: Bool = false
    /// `alias` is a secret's name.
    public package(set) var isAboutSecret: Bool = false
    /// How many more fingers this prompt takes. Set once one has not matched.
    public package(set) var fingersLeft: Int?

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
        owner = try fields.optional("owner")
        pid = try fields.optional("pid", as: Int.self).flatMap(Int32.init(exactly:))
        requester = try fields.optional("requester", as: Int.self).flatMap(Int32.init(exactly:))
        validSeconds = try fields.optional("validSeconds")
        isScoped = try fields.optional("scoped") ?? false
        isAboutSecret = try fields.optional("secret") ?? false
        fingersLeft = try fields.optional("fingersLeft")
    }

    package var json: JSON {
        JSON([
            "id": id, "caller": caller, "alias": alias, "operation": operation, "reason": reason, "methods": methods,
            "owner": owner, "pid": pid.map(Int.init), "requester": requester.map(Int.init),
            "validSeconds": validSeconds, "scoped": isScoped ? true : nil, "fingersLeft": fingersLeft,
            "secret": isAboutSecret ? true : nil,
        ])
    }
}

/// What a prompter is told.
@nonexhaustive
public enum PromptEvent: Codable, Hashable, Sendable {
    /// A watch that asked for notices gets this again, with the same id, whenever the prompt changes.
    case opened(Prompt)
    /// The prompt was answered or withdrawn, or its time ran out.
    case ended(id: String)
    /// A key whose attribute `notify` is `yes` was used. There is nothing to answer.
    case used(Prompt)
}

extension PromptEvent: JSONEncodable {
    package var json: JSON {
        switch self {
        case .opened(let prompt): JSON(["prompt": prompt])
        case .ended(let id): JSON(["ended": id])
        case .used(let notice): JSON(["used": notice])
        }
    }
}
