import KeystoreAPI
import KeystoreClient
import KeystorePOSIX
import SSHWire

/// The keys under `ssh/` at one moment: those that the agent offers, and why it leaves out the others.
package struct KeyListing: Sendable {
    struct Omission: Hashable, Sendable {
        /// Nil if it is about all the keys that follow.
        let alias: String?
        let text: String
    }

    package static let prefix: String = AdapterPrefix.ssh.rawValue
    /// The attribute that holds a key's OpenSSH certificate, as a line of text.
    package static let certificateAttribute: String = "ssh.certificate"

    private(set) var identities: [Identity] = []
    /// By a key's encoding, and by its certificate's.
    private var byBlob: [[UInt8]: Identity] = [:]
    private(set) var omissions: Set<Omission> = []

    init() {}

    init(in keystore: Keystore) throws(KeystoreError) {
        var after: String? = Self.prefix
        while after != nil {
            let page = try keystore.listKeys(prefix: Self.prefix, after: after, limit: AgentLimits.keys)
            for key in page.keys {
                guard identities.count < AgentLimits.keys else {
                    omit(nil, "only the first \(AgentLimits.keys) keys under \(Self.prefix) are offered. Delete some.")
                    return
                }
                add(key)
            }
            after = page.next
        }
    }

    /// The key that a client names, by itself or by any certificate.
    subscript(blob: [UInt8]) -> Identity? {
        byBlob[blob] ?? (try? SSHKey(parsing: blob)).flatMap { byBlob[$0.plainBlob] }
    }

    /// The alias of the first key that an agent would offer.
    package static func firstAlias(in keystore: Keystore) throws(KeystoreError) -> String? {
        try KeyListing(in: keystore).identities.first?.alias
    }

    /// What an agent would say of `key`, if that is under `ssh/` and it or its certificate is left out.
    package static func omissions(of key: Key, in keystore: Keystore) throws(KeystoreError) -> [String] {
        guard key.alias.utf8.starts(with: prefix.utf8) else { return [] }
        guard key.alias != prefix else { return ["'\(prefix)' is not offered: it needs a name after the slash."] }
        return try KeyListing(in: keystore).omissions.filter { $0.alias == nil || $0.alias == key.alias }.map(\.text)
            .sorted()
    }

    private mutating func add(_ key: Key) {
        do throws(Refusal) {
            var identity = try Identity(key)
            if let twin = byBlob[identity.blob] {
                throw Refusal("it is the same key as '\(twin.alias)', whose gates apply. Delete one of them.")
            }
            identity.certificate = certificate(of: key, for: identity.blob)
            identities.append(identity)
            for blob in identity.blobs { byBlob[blob] = identity }
        } catch {
            omit(key.alias, "'\(key.alias)' is not offered: \(error)")
        }
    }

    /// Any program can have set the attribute, so it is checked as a file is. An expired one would only spend a try.
    private mutating func certificate(of key: Key, for blob: [UInt8]) -> [UInt8]? {
        guard let line = key.attributes[Self.certificateAttribute] else { return nil }
        var cause = "it has expired"
        do {
            let certificate = try SSHCertificate(for: blob, in: line.utf8)
            if Clocks.wall < certificate.validBefore { return certificate.blob }
        } catch {
            cause = "\(Self.certificateAttribute) \(error)"
        }
        omit(
            key.alias,
            "the certificate of '\(key.alias)' is not offered: \(cause). Replace it with `keystorectl certificate set`."
        )
        return nil
    }

    private mutating func omit(_ alias: String?, _ text: String) {
        omissions.insert(Omission(alias: alias, text: text))
    }
}
