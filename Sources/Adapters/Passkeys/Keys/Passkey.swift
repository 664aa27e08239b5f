import KeystoreClient
import KeystoreText

/// A key under `passkeys/SITE/`, whose attributes say which site and account it is for.
package struct Passkey: Sendable {
    private enum Attribute {
        static let site: String = "site"
        static let userID: String = "user.id"
        static let userName: String = "user.name"
        static let discoverable: String = "discoverable"
    }

    package static let prefix: String = "passkeys/"

    package let key: Key
    package let site: Site
    package let account: Account
    /// It is offered to a site that names no credential.
    package let isDiscoverable: Bool
    /// The key's id.
    let credential: [UInt8]

    /// Nil for any other key, such as one whose registration has not finished.
    package init?(_ key: Key) {
        guard let site = key.attributes[Attribute.site].flatMap(Site.init),
            key.alias.utf8.starts(with: site.prefix.utf8),
            let id = key.attributes[Attribute.userID].flatMap({ [UInt8](hex: $0) }),
            let account = Account(id: id, name: key.attributes[Attribute.userName, default: ""].utf8),
            let credential = [UInt8](hex: key.id)
        else { return nil }
        self.key = key
        self.site = site
        self.account = account
        self.credential = credential
        isDiscoverable = key.attributes[Attribute.discoverable] == "yes"
    }

    static func attributes(for registration: CTAPRequest.Registration) -> [String: String] {
        [
            Attribute.site: registration.site.id, Attribute.userID: registration.account.id.hex,
            Attribute.userName: registration.account.name,
            Attribute.discoverable: registration.isDiscoverable ? "yes" : "no",
        ]
    }

    /// An assertion says that the user was there and was verified. Only such a key's signature makes that true.
    package var isUsable: Bool {
        key.algorithm == .p256 && key.methodsOfEachUse?.allSatisfy { $0 == .passcode || $0 == .fingerprint } == true
    }
}

extension Key {
    /// Nil unless the key works, needs its user unlocked, and asks at every use.
    var methodsOfEachUse: [AuthenticationMethod]? {
        guard !invalidated, policy.accessibility == .whenUnlocked, policy.authentication?.validSeconds == 0 else {
            return nil
        }
        return policy.authentication?.methods
    }
}

extension Keystore {
    /// A site's passkeys, last used first. The daemon seeks their aliases in its index, and asks no TPM.
    package func passkeys(for site: Site) throws(KeystoreError) -> [Passkey] {
        try keys(prefix: site.prefix).compactMap(Passkey.init).filter { $0.site == site }.sorted {
            ($0.key.lastUsed ?? 0, $0.key.created) > ($1.key.lastUsed ?? 0, $1.key.created)
        }
    }
}

extension [Passkey] {
    /// The usable one whose credential comes first in `ids`.
    func first(among ids: [[UInt8]]) -> Passkey? {
        ids.lazy.compactMap { id in first { $0.credential == id && $0.isUsable } }.first
    }
}
