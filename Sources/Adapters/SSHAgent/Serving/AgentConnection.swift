import Glibc
import KeystoreAPI
import KeystorePOSIX
import SSHWire
import SecretMemory

/// One client's requests, answered in order. A key that the keystore has is judged here, even if the upstream agent has a copy.
struct AgentConnection {
    let client: Client
    let keyring: Keyring
    let hosts: HostDirectory
    let lock: AgentLock
    var link: UpstreamLink
    let log: @Sendable (String) -> Void
    var route: Route

    /// Returns when the client has gone, or when the next request's start can no longer be found.
    mutating func run() {
        let messages = MessageSocket(socket: client.socket)
        do {
            while let message = try messages.receive() { try messages.send(answer(message).message) }
        } catch {
            if let code = (error as? SystemError)?.code, code == EPIPE || code == ECONNRESET { return }
            log("dropped a client: \(error)")
        }
    }

    private mutating func answer(_ message: SecretBytes) -> AgentReply {
        switch message.withBytes({ AgentRequest(parsing: $0) }) {
        case .bind(let bind):
            link.note(bind: message)
            do {
                try route.add(bind)
                return .success
            } catch {
                log("prompts will not name the host of a session-bind: \(error)")
                return .extensionFailure
            }
        case .unlock where lock.isLocked: return changeLock(message, by: lock.unlock)
        case .list: return lock.isLocked ? .identities([]) : list(message)
        case _ where lock.isLocked: log("refused a request while locked. Unlock the agent with `ssh-add -X`.")
        case .lock: return changeLock(message, by: lock.lock)
        case .sign(let key, let data, let flags): return sign(data, with: key, flags: flags, message)
        case .listExtensions: return .extensions
        case .manage: return relay(message, starting: true) ?? .failure
        case .remove(let key):
            if let reply = relay(message), reply.isSuccess { return reply }
            if let own = try? keyring.identity(key, for: client) {
                log("ssh-add cannot remove '\(own.alias)'. Use `keystorectl delete`, or rename it out of ssh/.")
            }
        // Clients probe for what an agent can do, so this is no fault. The upstream agent may have a lock of its own.
        case .unknown, .unlock: return relay(message) ?? .failure
        case .malformed: log("refused a malformed request")
        }
        return .failure
    }

    private mutating func list(_ message: SecretBytes) -> AgentReply {
        var listing: KeyListing?
        do {
            listing = try keyring.list(for: client)
        } catch {
            log("cannot list keys: \(error)")
        }
        let own = offered(of: listing?.identities ?? [])
        var offers = own.flatMap(\.offers)
        if let reply = relay(message, within: offers.isEmpty ? nil : AgentLimits.upstreamWait) {
            let others = reply.message.withBytes { try? Offer.all(in: $0) }
            if others == nil { log("the upstream agent did not list its keys") }
            let known = listing ?? keyring.lastListing
            // Another certificate for a key of ours is offered where that key is.
            offers += (others ?? []).filter { other in
                guard let identity = known[other.blob] else { return true }
                return !identity.blobs.contains(other.blob) && own.contains { $0.id == identity.id }
            }
        }
        let fitting = Offer.fitting(offers)
        if fitting.count < offers.count {
            log("only \(fitting.count) keys and certificates fit the list. Remove some.")
        }
        return listing == nil && offers.isEmpty ? .failure : .identities(fitting)
    }

    /// As in OpenSSH, a client that is bound to no session sees every key, so that `ssh-add -L` can print it.
    private func offered(of identities: [Identity]) -> [Identity] {
        guard !route.isUnbound, identities.contains(where: { $0.hosts != nil }) else { return identities }
        let host = route.destination.flatMap(look)
        return identities.filter { $0.hosts.map { host?.isAmong($0) == true } ?? true }
    }

    private mutating func sign(_ data: [UInt8], with key: [UInt8], flags: UInt32, _ message: SecretBytes) -> AgentReply
    {
        let signed = SignedData(parsing: data)
        var cause: any Error
        do {
            let signature = try keyring.sign(data, with: key, flags: flags, for: client) {
                try terms(for: signed, by: $0)
            }
            return .signature(signature)
        } catch let error as Keyring.NotOurs {
            if let reply = relay(message) { return reply }
            cause = error
        } catch {
            cause = error
        }
        log("did not sign (\(route.purpose(of: signed).reason)): \(cause)")
        return .failure
    }

    /// Files are read only for a key that is limited to some hosts, or whose use the user may be shown.
    private func terms(for data: SignedData, by identity: Identity) throws -> Keyring.Terms {
        if let allowed = identity.hosts, route.provenHost(of: data).flatMap(look)?.isAmong(allowed) != true {
            throw Refusal(
                "'\(identity.alias)' only logs in to the hosts in its attribute \(HostList.attribute), as known_hosts names them."
            )
        }
        let purpose = route.purpose(of: data) { identity.isShown ? look(at: $0)?.name : nil }
        return Keyring.Terms(reason: purpose.reason, scope: try route.scope(of: data))
    }

    private func look(at host: Route.Host) -> NamedHost? {
        do {
            return try hosts.look(at: host.bind.hostKey, for: client.pid)
        } catch {
            log("no host has a name until this is mended: \(error)")
            return nil
        }
    }

    /// The upstream agent is told too, since it has a socket of its own.
    private mutating func changeLock(_ message: SecretBytes, by change: (SecretBytes) throws -> Void) -> AgentReply {
        do {
            try change(message.slice(AgentRequest.passwordOffset..<message.count))
        } catch {
            log("did not change the lock: \(error)")
            return .failure
        }
        if relay(message, within: AgentLimits.upstreamWait)?.isSuccess == false {
            log("the upstream agent did not change its own lock")
        }
        return .success
    }

    /// Nil if no upstream agent has answered.
    private mutating func relay(_ message: SecretBytes, starting: Bool = false, within wait: Duration? = nil)
        -> AgentReply?
    {
        do {
            return try link.exchange(message, starting: starting, within: wait).map(AgentReply.relayed)
        } catch {
            log("no answer from the upstream agent: \(error)")
            return nil
        }
    }
}
