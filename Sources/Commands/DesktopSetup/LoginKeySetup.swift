import KeystoreAPI
import KeystoreClient

/// A first key for SSH logins.
package enum LoginKeySetup {
    package static let alias: String = "ssh/default"

    package static func plan(in keystore: Keystore) throws -> Plan {
        if let key = try keystore.listKeys(prefix: "ssh/", limit: 1).keys.first {
            return Plan(remarks: ["You have one: \(key.alias)."])
        }
        let lines = ["Make the key \(alias). A login with it takes one click, which covers that host for 5 minutes."]
        let policy = Policy(authentication: Authentication([.presence], validSeconds: 300))
        return Plan(changes: [Change(lines) { _ = try keystore.createKey(alias, .p256, policy: policy) }])
    }
}
