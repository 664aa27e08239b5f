import KeystoreAPI
import KeystoreJSON

/// One condition under which a record works: one field of the protocol's `Policy`.
enum Restriction: Sendable {
    /// In seconds since 1970.
    case notBefore(Int)
    case notAfter(Int)
    case maxUses(Int)
    case lease(LeaseTerms)
    case pcrs([Int])
    case accessibility(AccessClass)
    case pinAttempts(Int)
    /// Any one of the methods will do.
    case authentication([Method], validSeconds: Int)

    /// The fields' names. If several restrictions refuse a call, the error is that of the first one here.
    enum Name: String, CaseIterable {
        case notBefore, notAfter, maxUses, lease, pcrs, accessibility, pinAttempts, authentication
    }

    var name: Name {
        switch self {
        case .notBefore: .notBefore
        case .notAfter: .notAfter
        case .maxUses: .maxUses
        case .lease: .lease
        case .pcrs: .pcrs
        case .accessibility: .accessibility
        case .pinAttempts: .pinAttempts
        case .authentication: .authentication
        }
    }

    /// Nil if the policy lacks the field.
    static func read(_ name: Name, from fields: inout Fields) throws(JSONError) -> Restriction? {
        let field = name.rawValue
        return switch name {
        case .notBefore: try fields.optional(field).map(notBefore)
        case .notAfter: try fields.optional(field).map(notAfter)
        case .maxUses: try fields.optional(field).map(maxUses)
        case .lease: try fields.optional(field).map(lease)
        case .pcrs: try fields.optional(field).map(pcrs)
        case .accessibility: try fields.optional(field).map(accessibility)
        case .pinAttempts: try fields.optional(field).map(pinAttempts)
        case .authentication: try fields.optional(field, as: AuthenticationField.self)?.restriction
        }
    }

    /// The field's value, which `read` takes back.
    var json: JSON {
        switch self {
        case .notBefore(let number), .notAfter(let number), .maxUses(let number), .pinAttempts(let number): number.json
        case .lease(let terms): terms.json
        case .pcrs(let numbers): numbers.json
        case .accessibility(let access): access.json
        case .authentication(let methods, let seconds):
            JSON(["methods": methods, "validSeconds": seconds == 0 ? nil : seconds])
        }
    }

    /// Shows it to clients.
    func write(to policy: inout Policy) {
        switch self {
        case .notBefore(let time): policy.notBefore = time
        case .notAfter(let time): policy.notAfter = time
        case .maxUses(let count): policy.maxUses = count
        case .lease(let terms): policy.lease = terms
        case .pcrs(let numbers): policy.pcrs = numbers
        case .accessibility(let access): policy.accessibility = access.term
        case .pinAttempts(let count): policy.pinAttempts = count
        case .authentication(let methods, let seconds):
            policy.authentication = Authentication(methods.map(\.term), validSeconds: seconds)
        }
    }
}

/// In which lock states of its user a record works.
enum AccessClass: String, Word {
    typealias Public = Accessibility

    case always, afterFirstUnlock, whenUnlocked
}

private struct AuthenticationField: JSONObject {
    let restriction: Restriction

    init(from fields: inout Fields) throws(JSONError) {
        restriction = try .authentication(
            fields.required("methods"), validSeconds: fields.optional("validSeconds") ?? 0)
    }
}
