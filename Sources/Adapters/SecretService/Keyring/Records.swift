import KeystoreAPI
import KeystoreClient
import KeystorePOSIX
import SecretMemory

/// Where the secrets of a collection are kept. The methods are those of the daemon.
protocol Records {
    @discardableResult
    func set(_ name: String, _ change: SecretChange, policy: Policy?, expect: Secret.Expectation?) throws -> Secret
    func get(_ name: String) throws -> Content
    /// Nil only if there is surely none.
    func describe(_ name: String) throws -> Secret?
    func delete(_ name: String) throws
}

/// The daemon's. No value is kept here, and no call waits for the user.
struct StoredRecords: Records {
    let keystore: Keystore
    /// Nil leaves it at one try, which may take any time.
    var patience: Patience?

    @discardableResult
    func set(_ name: String, _ change: SecretChange, policy: Policy?, expect: Secret.Expectation?) throws -> Secret {
        try change.checkLimits()
        return try call(isRepeatable: false) { try $0.setSecret(name, change, policy: policy, expect: expect) }
    }

    func get(_ name: String) throws -> Content {
        let (secret, value) = try call { try $0.secret(name, ask: false) }
        return Content(value: value, type: secret.contentType)
    }

    func describe(_ name: String) throws -> Secret? {
        do {
            return try call { try $0.describeSecret(name) }
        } catch KeystoreError.secretNotFound {
            return nil
        }
    }

    /// Visits those under `prefix` that have the attributes.
    func forEach(under prefix: String, with attributes: SecretAttributes, _ body: (Secret) -> Void) throws {
        var after: String?
        repeat {
            let page = try page(under: prefix, with: attributes, after: after, limit: nil)
            page.secrets.forEach(body)
            after = page.next
        } while after != nil
    }

    func page(under prefix: String, with attributes: SecretAttributes = SecretAttributes(), after: String?, limit: Int?)
        throws -> SecretPage
    {
        try call { try $0.listSecrets(prefix: prefix, matching: attributes, after: after, limit: limit) }
    }

    func delete(_ name: String) throws { try call(isRepeatable: false) { try $0.deleteSecret(name) } }

    func call<Result>(isRepeatable: Bool = true, _ body: (Keystore) throws -> Result) throws -> Result {
        try patience?.persist(isRepeatable: isRepeatable) { try body(keystore) } ?? body(keystore)
    }
}
