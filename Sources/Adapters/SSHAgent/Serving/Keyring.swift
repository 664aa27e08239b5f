import KeystoreAPI
import KeystoreClient
import KeystoreCryptography
import KeystorePOSIX
import SSHWire

/// The keys under `ssh/`, and the agent's only way to the daemon.
///
/// Clients name a key by its public half and the daemon by its alias, so the last listing is kept. An alias may have
/// passed to another key since, so each call also names the key's id.
final class Keyring: Sendable {
    private struct Listing {
        var identities: [Identity] = []
        var byBlob: [[UInt8]: Identity] = [:]
        /// Why keys are left out. Each is logged when it first appears.
        var omissions: Set<String> = []
    }

    private static let prefix: String = "ssh/"
    /// Small, because the last page runs on into keys with other prefixes.
    private static let keysInPage: Int = 32

    private let log: @Sendable (String) -> Void
    private let connected: Guarded<Keystore?> = Guarded(nil)
    private let latest: Guarded<Listing> = Guarded(Listing())

    init(log: @escaping @Sendable (String) -> Void) { self.log = log }

    func list(for client: Descriptor) throws(KeystoreError) -> [Identity] {
        let listing = try read(from: keystore(for: client))
        let earlier = latest.withLock { latest in
            defer { latest = listing }
            return latest.omissions
        }
        for omission in listing.omissions.subtracting(earlier).sorted() { log(omission) }
        return listing.identities
    }

    func sign(_ data: [UInt8], with blob: [UInt8], flags: UInt32, reason: String, for client: Descriptor) throws
        -> [UInt8]
    {
        if let known = latest.withLock({ $0.byBlob[blob] }) {
            do {
                return try sign(data, as: known, flags: flags, reason: reason, for: client)
            } catch let error as KeystoreError {
                // Only a key that has moved is looked for again, so a refusal never leads to a second prompt.
                guard case .keyNotFound = error else { throw error }
            }
        }
        guard let current = try list(for: client).first(where: { $0.blob == blob }) else {
            throw Refusal("the key \(try sshFingerprint(of: blob)) is not offered. `ssh-add -l` shows those that are.")
        }
        return try sign(data, as: current, flags: flags, reason: reason, for: client)
    }

    private func sign(_ data: [UInt8], as identity: Identity, flags: UInt32, reason: String, for client: Descriptor)
        throws -> [UInt8]
    {
        let scheme = try SignatureScheme(for: identity.key, flags: flags, data: data)
        let keystore = try keystore(for: client).expecting(id: identity.id)
        guard let hash = scheme.hash else {
            return try scheme.encode(keystore.sign(data, with: identity.alias, reason: reason))
        }
        return try scheme.encode(
            keystore.sign(
                digest: hash.hash(data), with: identity.alias, hash: HashAlgorithm(rawValue: hash.rawValue),
                reason: reason))
    }

    /// The agent may start before the daemon. Once it has a client, that reconnects by itself.
    private func keystore(for client: Descriptor) throws(KeystoreError) -> Keystore {
        if let keystore = connected.withLock({ $0 }) { return keystore.serving(client) }
        let keystore = try Keystore.connect()
        connected.withLock { $0 = keystore }
        return keystore.serving(client)
    }

    private func read(from keystore: Keystore) throws(KeystoreError) -> Listing {
        var listing = Listing()
        var after: String? = Self.prefix
        while after != nil {
            let page = try keystore.listKeys(after: after, limit: Self.keysInPage)
            for key in page.keys {
                guard key.alias.utf8.starts(with: Self.prefix.utf8) else { return listing }
                guard listing.identities.count < AgentLimits.keys else {
                    listing.omissions.insert(
                        "only the first \(AgentLimits.keys) keys under \(Self.prefix) are offered. Delete some.")
                    return listing
                }
                do throws(Refusal) {
                    let identity = try Identity(key)
                    if let twin = listing.byBlob[identity.blob] {
                        throw Refusal("it is the same key as '\(twin.alias)', whose gates apply. Delete one of them.")
                    }
                    listing.identities.append(identity)
                    listing.byBlob[identity.blob] = identity
                } catch {
                    listing.omissions.insert("'\(key.alias)' is not offered: \(error)")
                }
            }
            after = page.next
        }
        return listing
    }
}
