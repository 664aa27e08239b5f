import KeystoreAPI
import KeystoreJSON
import SecretMemory

// The calls of io.keystored.Secrets, by what they return.

extension Call<Secret> {
    static func set(
        _ name: String, _ change: SecretChange, _ policy: Policy?, _ recoverable: Bool?,
        _ expectation: Secret.Expectation?, _ owner: String?
    ) -> Call {
        Call(
            "Secrets.SetSecret",
            ["name": name, "policy": policy, "recoverable": recoverable, "expect": expectation, "owner": owner],
            for: Use(parameters: change.members)
        ) { try $0.decoded("secret") }
    }

    static func describe(_ name: String, _ owner: String?) -> Call {
        var call = Call("Secrets.DescribeSecret", ["name": name, "owner": owner], isRepeatable: true) {
            try $0.decoded("secret")
        }
        call.timeout = .seconds(30)
        return call
    }
}

extension Call<(secret: Secret, value: SecretBytes)> {
    static func get(_ name: String, _ previous: Bool, _ ask: Bool, _ reason: String?, as keystore: Keystore) -> Call {
        Call(
            "Secrets.GetSecret",
            [
                "name": name, "previous": previous ? true : nil, "ask": ask ? nil : false, "reason": reason,
                "requester": keystore.requester.map(Int.init), "owner": keystore.owner,
            ], isRepeatable: !ask
        ) { try ($0.decoded("secret"), $0.decoded("value")) }
    }
}

extension Call<SecretPage> {
    static func list(
        _ prefix: String?, _ attributes: SecretAttributes, _ after: String?, _ limit: Int?, _ owner: String?
    ) -> Call {
        var call = Call(
            "Secrets.ListSecrets",
            ["prefix": prefix, "attributes": attributes, "after": after, "limit": limit, "owner": owner],
            isRepeatable: true
        ) { try $0.decoded() }
        call.timeout = .seconds(30)
        return call
    }
}

extension Call<Void> {
    static func deleteSecret(_ name: String, _ owner: String?) -> Call {
        Call("Secrets.DeleteSecret", ["name": name, "owner": owner]) { _ in }
    }
}
