import KeystoreCryptography
import SSHWire

/// What one connection has shown of where its requests come from and go to, and what follows for prompts and approvals.
///
/// The local `ssh` sends the first bind. Once it has forwarded the connection, all that follows is the remote host's,
/// so nothing later may take back the forwarding or name its first hop.
package struct Route {
    /// One that has signed its session.
    struct Host {
        let bind: SessionBind
        let fingerprint: String
    }

    package static let local: String = "local"

    private var binds: Int = 0
    private var isForwarded: Bool = false
    /// A bind that could not be read may have announced forwarding.
    private var isInDoubt: Bool = false
    private var firstHop: Host?
    private(set) var destination: Host?
    /// Stands for the local client and the hosts that have forwarded the connection, in order.
    private var path: String

    package init(from party: String = local) { path = party }

    /// A path that no other connection has.
    static func unproven() -> String { "unproven \(UInt128.random(in: 0 ... .max))" }

    /// No `ssh` has said that it uses the connection: the client is `ssh-add`, `ssh-keygen` or the like.
    var isUnbound: Bool { binds == 0 }

    /// Even a bind that is refused marks the connection as forwarded if it says so.
    package mutating func add(_ bind: SessionBind?) throws {
        isForwarded = isForwarded || bind?.isForwarding == true
        isInDoubt = isInDoubt || bind == nil
        let earlier = path
        if bind?.isForwarding != false { path = Self.unproven() }
        guard binds < AgentLimits.binds else { throw Refusal("it is past the limit of \(AgentLimits.binds) hops") }
        binds += 1
        guard let bind else { throw Refusal("it is malformed") }
        guard destination == nil else { throw Refusal("the connection is bound to a login already") }
        guard let key = try? SSHKey(parsing: bind.hostKey) else {
            throw Refusal("the host key is not an Ed25519, ECDSA or RSA key")
        }
        guard key.hasSigned(bind.sessionID, signature: bind.signature) else {
            throw Refusal("the host key's signature is wrong or uses SHA-1")
        }
        let host = Host(bind: bind, fingerprint: try sshFingerprint(of: key.plainBlob))
        guard bind.isForwarding else {
            destination = host
            return
        }
        if binds == 1 { firstHop = host }
        path = "via " + (try sshFingerprint(of: SSHWriter.string(earlier) + key.plainBlob))
    }

    /// A host to which `name` gives no name is shown by its fingerprint.
    func purpose(of data: SignedData, naming name: (Host) -> SSHPurpose.Name? = { _ in nil }) -> SSHPurpose {
        func describe(_ host: Host?) -> SSHPurpose.Name? {
            host.flatMap { name($0) ?? SSHPurpose.Name($0.fingerprint.utf8) }
        }
        let action: SSHPurpose.Action =
            switch data {
            case .login(_, let user, _): .login(host: describe(provenHost(of: data)), user: SSHPurpose.Name(user))
            case .document(let namespace): .document(namespace: SSHPurpose.Name(namespace))
            case .other: .other
            }
        return SSHPurpose(
            action, from: isForwarded ? .forwarded(by: describe(firstHop)) : isInDoubt ? .possiblyForwarded : .local)
    }

    /// Requests share a lasting approval only if they came the same way, and are for the same host or namespace.
    func scope(of data: SignedData) throws(CryptographyError) -> String {
        switch data {
        case .login: "\(path) login \(provenHost(of: data)?.fingerprint ?? "unproven")"
        case .document(let namespace): "\(path) document \(try sshFingerprint(of: namespace))"
        case .other: "\(path) other"
        }
    }

    /// Any host key can sign another server's session id. The local `ssh` has checked that the two belong together. A
    /// remote one is not believed, so there the signed data must name the key, which the real server then checks.
    func provenHost(of data: SignedData) -> Host? {
        guard case .login(let sessionID, _, let hostKey) = data, let destination,
            destination.bind.sessionID == sessionID
        else { return nil }
        guard let hostKey else { return isForwarded || isInDoubt ? nil : destination }
        return hostKey == destination.bind.hostKey ? destination : nil
    }
}
