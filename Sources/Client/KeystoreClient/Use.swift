import KeystoreJSON
import SecretMemory

/// The parameters by which a call names a key, and what it brings for that key's gates.
struct Use {
    let parameters: [JSON.Member]
}

extension Keystore {
    /// For a call that passes no gate.
    func reference(to alias: String) -> Use {
        Use(parameters: JSON(["alias": alias, "id": keyID, "owner": owner]).members)
    }

    func use(of alias: String, _ pin: SecretBytes?, _ reason: String?) -> Use {
        Use(
            parameters: reference(to: alias).parameters
                + JSON([
                    "pin": pin, "reason": reason, "requester": requester.map(Int.init), "approvalScope": approvalScope,
                    "withoutAttribute": absentAttribute,
                ]).members)
    }
}
