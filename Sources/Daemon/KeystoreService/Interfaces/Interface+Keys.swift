import KeystoreAPI
import KeystoreCore
import KeystoreJSON
import SecretMemory

extension Interface {
    static func keys(_ keeper: StoreKeeper) -> Interface {
        let methods: KeysMethods = KeysMethods(keeper: keeper)
        return Interface(
            name: "io.keystored.Keys",
            description: String(decoding: PackageResources.io_keystored_Keys_varlink, as: UTF8.self),
            methods: [
                "GetStatus": methods.getStatus, "CreateKey": methods.createKey, "GetKey": methods.getKey,
                "ListKeys": methods.listKeys, "DeleteKey": methods.deleteKey, "Sign": methods.sign,
                "Seal": methods.seal,
                "Unseal": methods.unseal, "Agree": methods.agree, "Purge": methods.purge, "Reset": methods.reset,
                "Backup": methods.backup, "BeginLease": methods.beginLease, "RenewLease": methods.renewLease,
                "ImportKey": methods.importKey, "SetCertificates": methods.setCertificates, "Adopt": methods.adopt,
            ])
    }
}

/// Turns each method of io.keystored.Keys into a call of the core.
private struct KeysMethods: Sendable {
    let keeper: StoreKeeper

    func getStatus(_ parameters: inout Parameters) -> () throws -> JSON {
        { [caller = parameters.plain.caller] in keeper.status(for: caller).json }
    }

    func createKey(_ parameters: inout Parameters) throws -> () throws -> JSON {
        let algorithm: Algorithm = try parameters.fields.required("algorithm")
        let (order, request): ((Algorithm) throws -> KeyOrder, Request) = try order(&parameters)
        let replaced: Alias? = try parameters.fields.optional("replaces")
        return {
            var order = try order(algorithm)
            order.replaces = replaced
            return JSON(["key": try keeper.custodian(for: request.caller).create(order, for: request)])
        }
    }

    func importKey(_ parameters: inout Parameters) throws -> () throws -> JSON {
        let pkcs8: SecretBytes = try parameters.bytes("privateKey", limit: Limits.privateKey)
        let (order, request): ((Algorithm) throws -> KeyOrder, Request) = try order(&parameters)
        return {
            JSON([
                "key": try keeper.custodian(for: request.caller).create(KeyOrder(importing: pkcs8, order), for: request)
            ])
        }
    }

    /// The parameters that making and importing share.
    private func order(_ parameters: inout Parameters) throws -> ((Algorithm) throws -> KeyOrder, Request) {
        let alias: Alias = try parameters.alias()
        let purpose: Purpose? = try parameters.fields.optional("purpose")
        let level: SecurityLevel? = try parameters.fields.optional("securityLevel")
        let policy: Policy = try parameters.fields.optional("policy") ?? Policy()
        let requireTPMGuard: Bool = try parameters.fields.optional("requireTPMGuard") ?? false
        let request: Request = try parameters.request(with: .owner, .pin)
        func order(_ algorithm: Algorithm) throws -> KeyOrder {
            try KeyOrder(
                alias, algorithm, purpose: purpose, securityLevel: level, policy: policy, pin: request.pin,
                requireTPMGuard: requireTPMGuard)
        }
        return (order, request)
    }

    func setCertificates(_ parameters: inout Parameters) throws -> () throws -> JSON {
        let (alias, request): (Alias, Request) = try (parameters.alias(), parameters.request(with: .owner))
        let chain: [Bytes] = try parameters.fields.required("certificates")
        return {
            try keeper.custodian(for: request.caller).setCertificates(chain.map(\.array), of: alias, for: request)
            return JSON([:])
        }
    }

    func getKey(_ parameters: inout Parameters) throws -> () throws -> JSON {
        let (alias, request): (Alias, Request) = try (parameters.alias(), parameters.request(with: .owner))
        let checkPCRs: Bool = try parameters.fields.optional("checkPCRs") ?? false
        return {
            JSON(["key": try keeper.custodian(for: request.caller).key(alias, checkingPCRs: checkPCRs, for: request)])
        }
    }

    func listKeys(_ parameters: inout Parameters) throws -> () throws -> JSON {
        let after: String = try parameters.fields.optional("after") ?? ""
        let limit: Int = try parameters.limit(atMost: Limits.keysInPage)
        let request: Request = try parameters.request(with: .owner)
        return { try keeper.custodian(for: request.caller).list(after: after, limit: limit, for: request).json }
    }

    func deleteKey(_ parameters: inout Parameters) throws -> () throws -> JSON {
        let (alias, request): (Alias, Request) = try (parameters.alias(), parameters.request(with: .owner))
        return {
            try keeper.custodian(for: request.caller).delete(alias, for: request)
            return JSON([:])
        }
    }

    func sign(_ parameters: inout Parameters) throws -> () throws -> JSON {
        let alias: Alias = try parameters.alias()
        let id: String? = try parameters.fields.optional("id")
        let content: SigningInput.Content =
            switch try (
                parameters.optionalBytes("message", limit: Limits.data),
                parameters.fields.optional("digest", as: Bytes.self)
            ) {
            case (let message?, nil): .message(message)
            case (nil, let digest?): .digest(digest.array)
            default: throw JSONError.field(path: "message", problem: "or digest must be given, and not both")
            }
        let input: SigningInput = try SigningInput(
            content, hash: parameters.fields.optional("hash"), padding: parameters.fields.optional("padding"))
        let request: Request = try parameters.request(with: .owner, .pin, .reason)
        return {
            JSON([
                "signature": Bytes(
                    try keeper.custodian(for: request.caller).sign(input, with: alias, id: id, for: request))
            ])
        }
    }

    func seal(_ parameters: inout Parameters) throws -> () throws -> JSON {
        let (alias, context): (Alias, [UInt8]) = try (parameters.alias(), parameters.context())
        let plaintext: SecretBytes = try parameters.bytes("plaintext", limit: Limits.data)
        let request: Request = try parameters.request(with: .pin, .reason)
        return {
            JSON([
                "sealed": Bytes(
                    try keeper.custodian(for: request.caller).seal(
                        plaintext, context: context, with: alias, for: request))
            ])
        }
    }

    func unseal(_ parameters: inout Parameters) throws -> () throws -> JSON {
        let (alias, context): (Alias, [UInt8]) = try (parameters.alias(), parameters.context())
        let sealed: SecretBytes = try parameters.bytes("sealed", limit: Limits.data + Sealing.maxOverhead)
        let request: Request = try parameters.request(with: .pin, .reason)
        return {
            JSON([
                "plaintext": try keeper.custodian(for: request.caller).unseal(
                    sealed, context: context, with: alias, for: request)
            ])
        }
    }

    func agree(_ parameters: inout Parameters) throws -> () throws -> JSON {
        let alias: Alias = try parameters.alias()
        let peer: Bytes = try parameters.fields.required("peerPublicKey")
        let request: Request = try parameters.request(with: .pin, .reason)
        return {
            JSON(["secret": try keeper.custodian(for: request.caller).agree(peer.array, with: alias, for: request)])
        }
    }

    func beginLease(_ parameters: inout Parameters) throws -> () throws -> JSON {
        let (terms, request): (LeaseTerms, Request) = (try parameters.fields.required("terms"), parameters.plain)
        return { JSON(["nonce": try keeper.custodian(for: request.caller).beginLease(terms, for: request)]) }
    }

    func renewLease(_ parameters: inout Parameters) throws -> () throws -> JSON {
        let (terms, request): (LeaseTerms, Request) = (try parameters.fields.required("terms"), parameters.plain)
        let lease: String = try parameters.fields.required("lease")
        return {
            JSON(["secondsLeft": try keeper.custodian(for: request.caller).renewLease(terms, with: lease, for: request)]
            )
        }
    }

    func purge(_ parameters: inout Parameters) throws -> () throws -> JSON {
        let name: String = try parameters.fields.required("owner")
        let owner = Owner(name)
        guard owner != nil || name.isIdentical(to: Release.setAside) else {
            throw JSONError.field(path: "owner", problem: "must be \(Owner.examples), or \(Release.setAside)")
        }
        return { [request = parameters.plain] in
            let custodian = try keeper.custodian(for: request.caller)
            if let owner { try custodian.purge(owner, for: request) } else { try custodian.purgeSetAside(for: request) }
            return JSON([:])
        }
    }

    func adopt(_ parameters: inout Parameters) throws -> () throws -> JSON {
        let owner: Owner = try parameters.fields.required("owner")
        return { [request = parameters.plain] in
            try keeper.custodian(for: request.caller).adopt(owner, for: request)
            return JSON([:])
        }
    }

    func backup(_ parameters: inout Parameters) throws -> () throws -> JSON {
        let (request, stream): (Request, ReplyStream) = (parameters.plain, try parameters.stream())
        return {
            try keeper.withSnapshot(for: request) { files in
                try stream.send(JSON(["files": files]))
                try stream.awaitHangUp()
            }
            return JSON([:])
        }
    }

    func reset(_ parameters: inout Parameters) -> () throws -> JSON {
        { [caller = parameters.plain.caller] in
            try keeper.reset(for: caller)
            return JSON([:])
        }
    }
}
