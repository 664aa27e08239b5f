import KeystoreAPI

/// What a caller wants to do with a key.
package enum Operation: String, Sendable, CaseIterable {
    case sign, seal, unseal, agree

    var purpose: Purpose {
        switch self {
        case .sign: .sign
        case .seal, .unseal: .seal
        case .agree: .agree
        }
    }
}

/// The only place that decides who may do what. Every decision is a pure function of its arguments, and what it does
/// not understand it refuses.
enum Gate {
    /// Making, listing and deleting keys.
    static func checkManagement(by caller: Caller, of owner: Owner) throws(KeystoreError) {
        guard caller.owner == owner || caller.owner == owner.account || caller.isRoot else {
            throw .permissionDenied(reason: "only root can manage another owner's keys")
        }
    }

    static func checkRoot(_ caller: Caller, to action: String) throws(KeystoreError) {
        guard caller.isRoot else { throw .permissionDenied(reason: "only root can \(action)") }
    }

    /// The first gate. It comes before the key is looked up, so that a refusal tells nothing of other owners' aliases.
    static func checkUse(_ operation: Operation, by caller: Caller, of owner: Owner) throws(KeystoreError) {
        guard caller.owner == owner || (caller.isRoot && operation == .sign) else {
            throw .permissionDenied(reason: "only its owner can use a key, and only root can sign for another")
        }
    }

    static func check(_ operation: Operation, with key: KeyRecord) throws(KeystoreError) {
        guard key.facts.purpose == operation.purpose else { throw .wrongPurpose(alias: key.alias) }
        if let field = key.facts.policy.restrictions.first { throw .unsupported(what: "the policy field \(field)") }
    }
}
