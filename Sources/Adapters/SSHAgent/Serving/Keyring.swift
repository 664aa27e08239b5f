import Cryptography
import KeystoreAPI
import KeystoreClient
import POSIX
import SecretMemory
import Synchronization

/// The keys under `ssh/`, and the agent's only way to the daemon.
///
/// Clients name a key by its public half and the daemon by its alias, so the last listing is kept. An alias may have
/// passed to another key since, so no signature leaves before it has verified under the key that was asked for.
final class Keyring: Sendable {
    private struct Listing {
        var identities: [Identity] = []
        /// Why keys are left out. Each is logged when it first appears.
        var omissions: Set<String> = []
    }

    private static let prefix: String = "ssh/"
    /// Small, because the last page runs on into keys with other prefixes.
    private static let keysInPage: Int = 32

    private let log: @Sendable (String) -> Void
    private let connected: Mutex<Keystore?> = Mutex(nil)
    private let latest: Mutex<Listing> = Mutex(Listing())

    init(log: @escaping @Sendable (String) -> Void) { self.log = log }

    func list(for client: Descriptor) throws(KeystoreError) -> [Identity] {
        let listing: Listing = try read(from: keystore(for: client))
        let earlier: Set<String> = latest.withLock { latest in
            defer { latest = listing }
            return latest.omissions
        }
        for omission: String in listing.omissions.subtracting(earlier).sorted() { log(omission) }
        return listing.identities
    }

    func sign(_ data: [UInt8], with blob: [UInt8], flags: UInt32, reason: String, for client: Descriptor) throws
        -> [UInt8]
    {
        let known: Identity? = latest.withLock { $0.identities.first { $0.blob == blob } }
        var failure: (any Error)?
        if let known: Identity {
            do {
                return try sign(data, as: known, flags: flags, reason: reason, for: client)
            } catch {
                guard Self.suggestsStaleListing(error) else { throw error }
                failure = error
            }
        }
        guard let current: Identity = try list(for: client).first(where: { $0.blob == blob }) else {
            throw Refusal("the key \(try sshFingerprint(of: blob)) is not offered. `ssh-add -l` shows those that are.")
        }
        if let failure: any Error, known?.alias.utf8.elementsEqual(current.alias.utf8) == true { throw failure }
        return try sign(data, as: current, flags: flags, reason: reason, for: client)
    }

    /// The user's refusal must never lead to a second prompt.
    private static func suggestsStaleListing(_ error: any Error) -> Bool {
        switch error as? KeystoreError {
        case .authenticationFailed, .cancelled, .unreachable, .connectionLost: false
        default: true
        }
    }

    private func sign(_ data: [UInt8], as identity: Identity, flags: UInt32, reason: String, for client: Descriptor)
        throws -> [UInt8]
    {
        let scheme: SignatureScheme = try SignatureScheme(for: identity.key, flags: flags)
        let keystore: Keystore = try keystore(for: client)
        let signable: Signable
        let signature: [UInt8]
        if let hash: HashFunction = scheme.hash {
            let digest: [UInt8] = try hash.hash(data)
            signable = .digest(digest, hash, .pkcs1)
            signature = try keystore.sign(
                digest: digest, with: identity.alias, hash: HashAlgorithm(rawValue: hash.rawValue), reason: reason)
        } else {
            signable = .message(SecretBytes(copying: data))
            signature = try keystore.sign(data, with: identity.alias, reason: reason)
        }
        guard try identity.hasSigned(signable, signature: signature) else {
            throw Refusal("the signature of '\(identity.alias)' does not verify. Run `keystorectl doctor`.")
        }
        return try scheme.encode(signature)
    }

    /// The agent may start before the daemon. Once it has a client, that reconnects by itself.
    private func keystore(for client: Descriptor) throws(KeystoreError) -> Keystore {
        if let keystore: Keystore = connected.withLock({ $0 }) { return keystore.serving(client) }
        let keystore: Keystore = try Keystore.connect()
        connected.withLock { $0 = keystore }
        return keystore.serving(client)
    }

    private func read(from keystore: Keystore) throws(KeystoreError) -> Listing {
        var listing: Listing = Listing()
        var after: String? = Self.prefix
        while after != nil {
            let page: KeyPage = try keystore.listKeys(after: after, limit: Self.keysInPage)
            for key: Key in page.keys {
                guard key.alias.utf8.starts(with: Self.prefix.utf8) else { return listing }
                guard listing.identities.count < AgentLimits.keys else {
                    listing.omissions.insert(
                        "only the first \(AgentLimits.keys) keys under \(Self.prefix) are offered. Delete some.")
                    return listing
                }
                do throws(Refusal) {
                    let identity: Identity = try Identity(key)
                    if let twin: Identity = listing.identities.first(where: { $0.blob == identity.blob }) {
                        throw Refusal("it is the same key as '\(twin.alias)', whose gates apply. Delete one of them.")
                    }
                    listing.identities.append(identity)
                } catch {
                    listing.omissions.insert("'\(key.alias)' is not offered: \(error)")
                }
            }
            after = page.next
        }
        return listing
    }
}
