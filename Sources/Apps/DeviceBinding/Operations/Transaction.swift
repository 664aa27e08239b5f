import KeystoreClient
import KeystoreCryptography
import KeystoreDeviceAuthn
import KeystorePOSIX
import KeystoreWebClient

/// One call on an account, from taking its lock to releasing it.
final class Transaction {
    let account: Account
    let connection: Connection
    private let store: AccountStore

    var keystore: Keystore { account.keystore }
    var state: AccountState { store.state }

    init(_ account: Account) throws {
        self.account = account
        store = try AccountStore(account)
        // What cannot be deleted now stays listed for the next call.
        try? store.sweep()
        let state = store.state
        var server = state.server
        if let url = account.serverURL, url != server?.url {
            if let server, !state.records.isEmpty { throw DeviceBindingError.otherServer(url: server.url) }
            server = try Server(url: url)
        }
        guard var server: Server else {
            throw state.strayAliases.isEmpty ? DeviceBindingError.noServer : DeviceBindingError.cleanupFailed
        }
        try server.pin(caFile: account.caFile, key: account.pinnedKey)
        connection = Connection(to: server)
    }

    func perform<Value>(_ work: (Transaction) throws -> Value) throws -> Value {
        defer { try? store.sweep() }
        let outcome = Result { try work(self) }
        // Also after a refusal: the next call must not go without a pin that this one was given.
        if connection.hasAnswered, isAtRememberedServer, state.server != connection.server {
            try update { $0.server = connection.server }
        }
        return try outcome.get()
    }

    var isAtRememberedServer: Bool { state.server?.url == connection.server.url }

    func update(_ change: (inout AccountState) -> Void) throws { try store.update(change) }

    /// Makes a key that the next sweep deletes, unless the state has come to need it.
    func makeKey(
        _ role: KeyAlias.Role, level: SecurityLevel? = nil, policy: Policy = Policy(accessibility: .whenUnlocked)
    ) throws -> (alias: KeyAlias, key: Key) {
        try Cancellation.check()
        let alias = try KeyAlias(account: account.name, role: role)
        try update { $0.aliases.append(alias) }
        let algorithm: Algorithm = role == .sign ? .p256 : .aes256
        // After a hang-up the key might appear once the sweep had passed.
        return try Cancellation.ignoring {
            (alias, try keystore.createKey(alias.text, algorithm, securityLevel: level, policy: policy))
        }
    }

    /// Nil if the key is gone, or will never work again.
    func workingKey(_ alias: KeyAlias) throws -> Key? {
        try unlessLost { try keystore.key(alias.text) }.flatMap { $0.invalidated ? nil : $0 }
    }

    /// For a change whose point is that the old keys are gone.
    func deleteRetiredKeys() throws(DeviceBindingError) {
        guard (try? store.sweep()) != nil else { throw .cleanupFailed }
    }

    func enrolledKey() throws -> KeyRecord {
        if let pending = state.pending {
            throw DeviceBindingError.enrollmentUnfinished(pending.verification, cause: nil)
        }
        guard let record = state.key else { throw DeviceBindingError.notEnrolled }
        guard try workingKey(record.alias)?.id == record.id.text else { throw DeviceBindingError.keyLost }
        return record
    }

    func sign(_ message: [UInt8], with record: KeyRecord, reason: String) throws -> [UInt8] {
        let signature = try unlessLost { try keystore.sign(message, with: record.alias.text, reason: reason) }
        guard let signature else { throw DeviceBindingError.keyLost }
        return signature
    }

    /// Words for a prompt: `deed` and the server.
    func reason(_ deed: String) -> String { "\(deed) \(connection.server.origin.description.prefix(200))" }
}
