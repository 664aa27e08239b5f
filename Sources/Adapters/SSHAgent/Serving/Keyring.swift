import KeystoreAPI
import KeystoreClient
import KeystoreCryptography
import KeystorePOSIX
import SSHWire
import Synchronization

/// The agent's only way to the daemon.
///
/// Clients name a key by its public half and the daemon by its alias, so the last listing is kept, and a signature takes one
/// call. That listing is never trusted to be current: the daemon finds no key if the alias has another id by now, or if
/// the key has gained `ssh.hosts`. A key that has that attribute is read anew for each signature.
final class Keyring: Sendable {
    /// What the daemon is told of a use.
    struct Terms {
        let reason: String
        let scope: String
    }

    /// No key of the keystore's was asked to sign, so another agent may.
    struct NotOurs: Error, CustomStringConvertible {
        let description: String
    }

    /// The daemon has not listed its keys in time.
    private struct Silence: Error, CustomStringConvertible {
        let description: String = "keystored is busy or has hung. `keystorectl doctor` says more."
    }

    private let upstream: Upstream
    private let log: @Sendable (String) -> Void
    private let connected: Guarded<Keystore?> = Guarded(nil)
    private let latest: Guarded<KeyListing> = Guarded(KeyListing())
    private let hasWaited: Atomic<Bool> = Atomic(false)

    init(beside upstream: Upstream, log: @escaping @Sendable (String) -> Void) {
        self.upstream = upstream
        self.log = log
    }

    var lastListing: KeyListing { latest.withLock { $0 } }

    /// A daemon that hangs must not hold up another agent's keys for ever. Each omission is logged when it first appears.
    func list(for client: Client) throws -> KeyListing {
        let wait = hasWaited.load(ordering: .relaxed) ? AgentLimits.daemonWait : AgentLimits.firstDaemonWait
        let deadline = upstream.exists ? Clocks.monotonic + wait : nil
        defer { hasWaited.store(true, ordering: .relaxed) }
        do throws(KeystoreError) {
            let keystore =
                deadline == nil
                ? try keystore(for: client)
                : try Keystore.connect(socket: Keystore.defaultSocket, by: deadline).serving(client.socket)
            return remember(try KeyListing(in: keystore))
        } catch {
            // A client can bring these two about, so the keys stay ours and keep their gates.
            if case .cancelled = error { throw error }
            if let deadline, Clocks.monotonic >= deadline { throw Silence() }
            // With no daemon no key is ours, so that a copy in the upstream agent can be used.
            _ = remember(KeyListing())
            throw error
        }
    }

    private func remember(_ listing: KeyListing) -> KeyListing {
        let earlier = latest.withLock { latest in
            defer { latest = listing }
            return latest.omissions
        }
        for text in listing.omissions.subtracting(earlier).map(\.text).sorted() { log(text) }
        return listing
    }

    /// From a new listing.
    func identity(_ blob: [UInt8], for client: Client) throws -> Identity {
        do {
            if let identity = try list(for: client)[blob] { return identity }
        } catch KeystoreError.cancelled {
            throw KeystoreError.cancelled
        } catch {
            throw lastListing[blob] == nil ? NotOurs(description: "\(error)") : error
        }
        throw NotOurs(
            description: "the key \(try sshFingerprint(of: blob)) is not offered. `ssh-add -l` shows those that are.")
    }

    /// `terms` may refuse the key.
    func sign(_ data: [UInt8], with blob: [UInt8], flags: UInt32, for client: Client, terms: (Identity) throws -> Terms)
        throws -> [UInt8]
    {
        if let known = lastListing[blob], known.hosts == nil {
            do {
                return try sign(data, as: known, flags: flags, on: terms(known), for: client)
            } catch let error as KeystoreError {
                // Only a key that has changed is looked for again, so a refusal never leads to a second prompt.
                guard case .keyNotFound = error else { throw error }
            }
        }
        let current = try identity(blob, for: client)
        return try sign(data, as: current, flags: flags, on: terms(current), for: client)
    }

    private func sign(_ data: [UInt8], as identity: Identity, flags: UInt32, on terms: Terms, for client: Client)
        throws -> [UInt8]
    {
        let scheme = try SignatureScheme(for: identity.key, flags: flags, data: data)
        let keystore = try keystore(for: client).expecting(id: identity.id).asking(for: client.pid, scope: terms.scope)
            .expecting(noAttribute: identity.hosts == nil ? HostList.attribute : nil)
        guard let hash = scheme.hash else {
            return try scheme.encode(keystore.sign(data, with: identity.alias, reason: terms.reason))
        }
        return try scheme.encode(
            keystore.sign(
                digest: hash.hash(data), with: identity.alias, hash: HashAlgorithm(rawValue: hash.rawValue),
                reason: terms.reason))
    }

    /// The agent may start before the daemon. Once it has a client, that reconnects by itself.
    private func keystore(for client: Client) throws(KeystoreError) -> Keystore {
        if let keystore = connected.withLock({ $0 }) { return keystore.serving(client.socket) }
        let keystore = try Keystore.connect()
        connected.withLock { $0 = keystore }
        return keystore.serving(client.socket)
    }
}
