import KeystoreAPI
import KeystoreJSON

/// Which secret a call wants to describe or delete.
package struct SecretRequest: Request {
    private let owner: Owner?
    private let alias: Alias

    package init(from fields: inout Fields) throws {
        alias = try fields.required("name")
        owner = try fields.optional("owner")
    }

    func name(in call: Call) -> RecordName {
        RecordName(owner: owner ?? call.caller.owner, alias: alias, kind: .secret)
    }
}

package struct SetSecretRequest: Request {
    enum Expectation: String, Word {
        typealias Public = Secret.Expectation

        case absent, present
    }

    let secret: SecretRequest
    let change: SecretChange
    let restrictions: Restrictions?
    let recoverable: Bool?
    let expectation: Expectation?

    package init(from fields: inout Fields) throws {
        secret = try SecretRequest(from: &fields)
        change = try SecretChange(from: &fields)
        restrictions = try fields.optional("policy", as: Restrictions.self)?.checked()
        recoverable = try fields.optional("recoverable")
        expectation = try fields.optional("expect")

        try change.checkLimits()
        try restrictions.map(Gate.checkFitForSecret)
    }
}

package struct GetSecretRequest: Request {
    let use: KeyUse
    let wantsPrevious: Bool

    package init(from fields: inout Fields) throws {
        use = try KeyUse(
            owner: fields.optional("owner"), alias: fields.required("name"),
            reason: fields.optionalText("reason", limit: Limits.reason), requester: fields.requester(),
            mayAsk: fields.optional("ask") ?? true)
        wantsPrevious = try fields.optional("previous") ?? false
    }
}

package struct ListSecretsRequest: Request {
    let range: AliasRange
    let attributes: SecretAttributes
    let limit: Int
    let owner: Owner?

    package init(from fields: inout Fields) throws {
        range = try AliasRange(prefix: fields.aliasPrefix(), after: fields.optional("after") ?? "")
        attributes = try fields.optional("attributes") ?? SecretAttributes()
        limit = try fields.limit(atMost: Limits.secretsInPage)
        owner = try fields.optional("owner")
        try SecretChange(attributes: attributes).checkLimits()
    }
}
