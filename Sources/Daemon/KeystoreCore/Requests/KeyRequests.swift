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

package struct GetKeyRequest: Request {
    let alias: Alias
    let owner: Owner?
    let checkPCRs: Bool

    package init(from fields: inout Fields) throws {
        alias = try fields.required("alias")
        owner = try fields.optional("owner")
        checkPCRs = try fields.optional("checkPCRs") ?? false
    }
}

package struct ListKeysRequest: Request {
    let after: String
    let limit: Int
    let owner: Owner?

    package init(from fields: inout Fields) throws {
        after = try fields.optional("after") ?? ""
        limit = try fields.limit(atMost: Limits.keysInPage)
        owner = try fields.optional("owner")
    }
}

package struct DeleteKeyRequest: Request {
    let alias: Alias
    let owner: Owner?

    package init(from fields: inout Fields) throws {
        alias = try fields.required("alias")
        owner = try fields.optional("owner")
    }
}

package struct SetCertificatesRequest: Request {
    let alias: Alias
    let owner: Owner?
    /// In DER, leaf first.
    let chain: [[UInt8]]

    package init(from fields: inout Fields) throws {
        alias = try fields.required("alias")
        owner = try fields.optional("owner")
        chain = try fields.required("certificates", as: [Bytes].self).map(\.array)
    }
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
