import KeystoreAPI
import KeystoreJSON
import SecretMemory

// The calls of io.keystored.Keys, by what they return.

extension Call<Status> {
    static var status: Call {
        var call = Call("Keys.GetStatus", [:], isRepeatable: true) { try $0.decoded() }
        call.timeout = .seconds(30)
        return call
    }
}

extension Call<[Check]> {
    static var examineTPM: Call { Call("Keys.ExamineTPM", [:]) { try $0.decoded("checks") } }
}

extension Call<Key> {
    static func create(
        _ alias: String, _ algorithm: Algorithm, _ purpose: Purpose?, _ level: SecurityLevel?, _ policy: Policy,
        _ pin: SecretBytes?, _ requireTPMGuard: Bool, _ attributes: [String: String], _ recoverable: Bool?,
        _ owner: String?,
        _ replaced: String? = nil
    ) -> Call {
        Call(
            "Keys.CreateKey",
            [
                "alias": alias, "algorithm": algorithm, "purpose": purpose, "securityLevel": level, "policy": policy,
                "pin": pin, "requireTPMGuard": requireTPMGuard ? true : nil, "owner": owner, "replaces": replaced,
                "attributes": attributes.isEmpty ? nil : attributes, "recoverable": recoverable == true ? true : nil,
            ]
        ) { try $0.decoded("key") }
    }

    static func key(_ key: Use, checkPCRs: Bool? = nil) -> Call {
        Call("Keys.GetKey", ["checkPCRs": checkPCRs], for: key, isRepeatable: true) {
            try $0.decoded("key")
        }
    }
}

extension Call<KeyPage> {
    static func list(_ prefix: String?, _ after: String?, _ limit: Int?, _ owner: String?) -> Call {
        var call = Call(
            "Keys.ListKeys", ["prefix": prefix, "after": after, "limit": limit, "owner": owner], isRepeatable: true
        ) {
            try $0.decoded()
        }
        // Another owner's keys may wait for an authorization.
        if owner == nil { call.timeout = .seconds(30) }
        return call
    }
}

extension Call<Void> {
    static var reset: Call { Call("Keys.Reset", [:]) { _ in } }

    static func delete(_ key: Use) -> Call { Call("Keys.DeleteKey", [:], for: key) { _ in } }

    static func adopt(_ owner: String) -> Call { Call("Keys.Adopt", ["owner": owner]) { _ in } }
}

extension Call<Bool> {
    static func purge(_ owner: String) -> Call { Call("Keys.Purge", ["owner": owner]) { try $0.decoded("found") } }
}

extension Call<[UInt8]> {
    /// `field` says what `input` is: "message" or "digest".
    static func sign(
        _ field: String, _ input: some Collection<UInt8>, _ hash: HashAlgorithm?, _ padding: Padding?, _ use: Use
    ) -> Call {
        Call("Keys.Sign", [field: Bytes(Array(input)), "hash": hash, "padding": padding], for: use) {
            try $0.decoded("signature", as: Bytes.self).array
        }
    }

    static func seal(_ plaintext: SecretBytes, _ context: some Collection<UInt8>, _ use: Use) -> Call {
        Call("Keys.Seal", ["plaintext": plaintext, "context": Bytes(Array(context))], for: use) {
            try $0.decoded("sealed", as: Bytes.self).array
        }
    }
}

extension Call<SecretBytes> {
    static func unseal(_ sealed: some Collection<UInt8>, _ context: some Collection<UInt8>, _ use: Use) -> Call {
        Call("Keys.Unseal", ["sealed": Bytes(Array(sealed)), "context": Bytes(Array(context))], for: use) {
            try $0.decoded("plaintext")
        }
    }

    static func agree(_ peer: some Collection<UInt8>, _ use: Use) -> Call {
        Call("Keys.Agree", ["peerPublicKey": Bytes(Array(peer))], for: use) { try $0.decoded("secret") }
    }
}

extension Call<[String]?> {
    static var backup: Call {
        Call("Keys.Backup", [:], more: true) { try $0.decoded("files", as: [String].self) }
    }
}

extension Call<KeyChange?> {
    /// The daemon refuses an owner, which is better than answering for the caller.
    static func watchKeys(_ prefix: String?, _ owner: String?) -> Call {
        Call("Keys.WatchKeys", ["prefix": prefix, "owner": owner], more: true) {
            $0["alias"] == nil ? nil : try $0.decoded() as KeyChange
        }
    }
}
