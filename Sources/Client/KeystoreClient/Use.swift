import KeystoreJSON
import SecretMemory

/// The parameters that every call which passes a key's gates has.
struct Use {
    let parameters: [JSON.Member]
}

extension Keystore {
    func use(of alias: String, _ pin: SecretBytes?, _ reason: String?) -> Use {
        Use(
            parameters: JSON([
                "alias": alias, "id": keyID, "pin": pin, "reason": reason, "requester": requester.map(Int.init),
                "approvalScope": approvalScope, "owner": owner,
            ]).members)
    }
}
