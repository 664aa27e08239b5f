import KeystoreAPI
import KeystoreJSON
import SecretMemory

package struct CreateKeyRequest: Request {
    let type: KeyType
    let key: NewKey
    /// The owner's key whose place this one will take.
    let replaces: Alias?

    package init(from fields: inout Fields) throws {
        type = try fields.required("algorithm")
        key = try NewKey(from: &fields)
        replaces = try fields.optional("replaces")
    }
}

package struct ImportKeyRequest: Request {
    let pkcs8: SecretBytes
    let key: NewKey

    package init(from fields: inout Fields) throws {
        pkcs8 = try fields.bytes("privateKey", limit: Limits.privateKey)
        key = try NewKey(from: &fields)
    }
}

/// Which key a call wants to describe, change or delete.
struct KeyReference: Sendable {
    let owner: Owner?
    let alias: Alias
    let keyID: String?

    init(from fields: inout Fields) throws {
        alias = try fields.required("alias")
        keyID = try fields.optional("id")
        owner = try fields.optional("owner")
    }

    func name(in call: Call) -> RecordName { RecordName(owner: owner ?? call.caller.owner, alias: alias) }
}

package struct GetKeyRequest: Request {
    let key: KeyReference
    let checkPCRs: Bool

    package init(from fields: inout Fields) throws {
        key = try KeyReference(from: &fields)
        checkPCRs = try fields.optional("checkPCRs") ?? false
    }
}

package struct ListKeysRequest: Request {
    let range: AliasRange
    let limit: Int
    let owner: Owner?

    package init(from fields: inout Fields) throws {
        range = try AliasRange(prefix: fields.aliasPrefix(), after: fields.optional("after") ?? "")
        limit = try fields.limit(atMost: Limits.keysInPage)
        owner = try fields.optional("owner")
    }
}

package struct DeleteKeyRequest: Request {
    let key: KeyReference

    package init(from fields: inout Fields) throws { key = try KeyReference(from: &fields) }
}

package struct SetCertificatesRequest: Request {
    let key: KeyReference
    /// In DER, leaf first.
    let chain: [[UInt8]]

    package init(from fields: inout Fields) throws {
        key = try KeyReference(from: &fields)
        chain = try fields.required("certificates", as: [Bytes].self).map(\.array)
    }
}

package struct SetAttributesRequest: Request {
    let key: KeyReference
    let attributes: Attributes

    package init(from fields: inout Fields) throws {
        key = try KeyReference(from: &fields)
        attributes = try fields.required("attributes")
        try attributes.checkSize()
    }
}

package struct UpdateAttributesRequest: Request {
    let key: KeyReference
    let added: Attributes
    let removed: [String]

    package init(from fields: inout Fields) throws {
        key = try KeyReference(from: &fields)
        added = try fields.optional("set") ?? Attributes()
        removed = try fields.optional("remove") ?? []
        guard Set(removed).isDisjoint(with: added.values.keys) else {
            throw JSONError.field(path: "remove", problem: "and set cannot both name an attribute")
        }
    }
}

package struct RenameKeyRequest: Request {
    let key: KeyReference
    let newAlias: Alias

    package init(from fields: inout Fields) throws {
        key = try KeyReference(from: &fields)
        newAlias = try fields.required("newAlias")
    }
}

package struct RestrictKeyRequest: Request {
    /// Its PIN is the key's own, or the new one of a key that gets its first.
    let key: KeyUse
    let changes: Restrictions
    let requireTPMGuard: Bool

    package init(from fields: inout Fields) throws {
        key = try KeyUse(from: &fields)
        changes = try fields.required("policy", as: Restrictions.self).checked()
        requireTPMGuard = try fields.optional("requireTPMGuard") ?? false
        try require(!changes.all.isEmpty, "policy", "must have a field")
        try require(!requireTPMGuard || changes.pinAttempts != nil, "requireTPMGuard", "needs policy.pinAttempts")
    }
}

package struct WatchKeysRequest: Request {
    let prefix: String

    package init(from fields: inout Fields) throws { prefix = try fields.aliasPrefix() }
}

package struct BeginLeaseRequest: Request {
    let terms: LeaseTerms
    let owner: Owner?

    package init(from fields: inout Fields) throws {
        terms = try fields.required("terms")
        owner = try fields.optional("owner")
    }
}

package struct RenewLeaseRequest: Request {
    let terms: LeaseTerms
    let lease: String
    let owner: Owner?

    package init(from fields: inout Fields) throws {
        terms = try fields.required("terms")
        lease = try fields.required("lease")
        owner = try fields.optional("owner")
    }
}

package enum PurgeRequest: Request {
    case owner(Owner)
    /// The stores that resets have set aside.
    case setAside

    package init(from fields: inout Fields) throws {
        let name = try fields.required("owner", as: String.self)
        if let owner = Owner(name) {
            self = .owner(owner)
        } else if name.isIdentical(to: Release.setAside) {
            self = .setAside
        } else {
            throw JSONError.field(path: "owner", problem: "must be \(Owner.examples), or \(Release.setAside)")
        }
    }
}

package struct AdoptRequest: Request {
    let owner: Owner

    package init(from fields: inout Fields) throws { owner = try fields.required("owner") }
}
