import KeystoreAPI
import KeystoreClient
import SSHAgent

/// A first key for SSH logins.
package enum LoginKeySetup {
    package static let alias: String = "ssh/default"

    package static func plan(in keystore: Keystore) throws -> Plan {
        if let own = try KeyListing.firstAlias(in: keystore) {
            return Plan(remarks: ["You have one: \(own)."])
        }
        let lines = ["Make the key \(alias). A login with it takes one click, which covers that host for 5 minutes."]
        let policy = Policy(authentication: Authentication([.presence], validSeconds: 300))
        return Plan(changes: [Change(lines) { _ = try keystore.createKey(alias, .p256, policy: policy) }])
    }
}
