import AgeWire
import KeystoreAPI
import KeystoreClient
import KeystoreCryptography

/// A key of the keystore that the plugin decrypts with.
package struct AgeKey: Sendable {
    package static let prefix: String = "age/"

    let key: Key
    package let recipient: TaggedRecipient

    /// Nil unless it is a P-256 key under `prefix`, for agreeing.
    package init?(_ key: Key) {
        guard key.alias.utf8.starts(with: Self.prefix.utf8), key.purpose == .agree,
            let point = key.publicKey.flatMap({ try? PublicKey(der: $0) })
        else { return nil }
        self.key = key
        self.recipient = TaggedRecipient(point)
    }
}

/// The keys under `age/`.
struct AgeKeys {
    let keystore: Keystore
    private(set) var usable: [AgeKey] = []
    /// One whose public key is not known, so that any file might be for it.
    private(set) var damaged: Key?

    init(in keystore: Keystore) throws {
        self.keystore = keystore
        try keystore.forEachPage(prefix: AgeKey.prefix) { page in
            usable += page.compactMap(AgeKey.init)
            damaged = damaged ?? page.first { $0.id.isEmpty }
        }
    }
}
