import SSHWire

/// What one connection has shown of where its requests come from and go to, and the words for that in a prompt.
///
/// The local `ssh` sends the first bind. Once it has forwarded the connection, all that follows is the remote host's,
/// so nothing later may take back the forwarding or name its first hop.
package struct Route {
    private struct Host {
        let bind: SessionBind
        let fingerprint: String
    }

    private var binds: Int = 0
    private var isForwarded: Bool = false
    /// A bind that could not be read may have announced forwarding.
    private var isInDoubt: Bool = false
    private var firstHop: Host?
    private var destination: Host?

    package init() {}

    /// Even a bind that is refused marks the connection as forwarded if it says so.
    package mutating func add(_ bind: SessionBind?) throws {
        isForwarded = isForwarded || bind?.isForwarding == true
        isInDoubt = isInDoubt || bind == nil
        guard binds < AgentLimits.binds else { throw Refusal("it is past the limit of \(AgentLimits.binds) hops") }
        binds += 1
        guard let bind else { throw Refusal("it is malformed") }
        guard destination == nil else { throw Refusal("the connection is bound to a login already") }
        guard let key = try? HostKey(parsing: bind.hostKey) else {
            throw Refusal("the host key is not an Ed25519, ECDSA or RSA key")
        }
        guard key.hasSigned(bind.sessionID, signature: bind.signature) else {
            throw Refusal("the host key's signature is wrong or uses SHA-1")
        }
        let host = Host(bind: bind, fingerprint: try sshFingerprint(of: key.plainBlob))
        if !bind.isForwarding {
            destination = host
        } else if binds == 1 {
            firstHop = host
        }
    }

    /// ASCII, within the daemon's limit for a reason. The client's own words come last.
    package func reason(for data: SignedData) -> String {
        switch data {
        case .login(let sessionID, let user, let hostKey):
            let host = describe(provenHost(of: sessionID, naming: hostKey))
            return "\(origin)SSH login to \(host) as \(Self.quoted(user) ?? "a user with an unusual name")"
        case .document(let namespace):
            let name = Self.quoted(namespace).map { "the namespace \($0)" } ?? "an unusual namespace"
            return "\(origin)SSH signature of a document in \(name)"
        case .other: return "\(origin)SSH signature of unknown data, for an unknown destination"
        }
    }

    private var origin: String {
        isForwarded ? "Forwarded by \(describe(firstHop)): " : isInDoubt ? "Possibly forwarded: " : ""
    }

    private func describe(_ host: Host?) -> String { host.map { "the host \($0.fingerprint)" } ?? "an unknown host" }

    /// Any host key can sign another server's session id. The local `ssh` has checked that the two belong together. A
    /// remote one is not believed, so there the signed data must name the key, which the real server then checks.
    private func provenHost(of sessionID: [UInt8], naming hostKey: [UInt8]?) -> Host? {
        guard let destination, destination.bind.sessionID == sessionID else { return nil }
        guard let hostKey else { return isForwarded || isInDoubt ? nil : destination }
        return hostKey == destination.bind.hostKey ? destination : nil
    }

    /// Only one plain word is shown, which cannot pass for a sentence or a fingerprint.
    private static func quoted(_ name: [UInt8]) -> String? {
        let isPlain = name.allSatisfy { (byte: UInt8) in
            let character = Character(Unicode.Scalar(byte))
            return character.isASCII && (character.isLetter || character.isNumber || "._@-".contains(character))
        }
        guard isPlain, (1...AgentLimits.shownName).contains(name.count) else { return nil }
        return "'\(String(decoding: name, as: UTF8.self))'"
    }
}
