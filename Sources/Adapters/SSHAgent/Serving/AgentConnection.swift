import Glibc
import KeystoreAPI
import KeystorePOSIX
import SSHWire
import SecretMemory

/// One client's requests, answered in order.
struct AgentConnection {
    private let socket: Descriptor
    private let keyring: Keyring
    private let log: @Sendable (String) -> Void
    private var route: Route = Route()

    init(on socket: Descriptor, keyring: Keyring, log: @escaping @Sendable (String) -> Void) {
        self.socket = socket
        self.keyring = keyring
        self.log = log
    }

    /// Returns when the client has gone, or when the next request's start can no longer be found.
    mutating func run() {
        do {
            while let request = try receive() {
                try UnixSocket.send(answer(request).frame, on: socket, by: Clocks.monotonic + AgentLimits.stall)
            }
        } catch {
            if let code = (error as? SystemError)?.code, code == EPIPE || code == ECONNRESET { return }
            log("dropped a client: \(error)")
        }
    }

    private mutating func answer(_ request: AgentRequest) -> AgentReply {
        switch request {
        case .list:
            do {
                return .identities(try keyring.list(for: socket))
            } catch {
                log("cannot list keys: \(error)")
            }
        case .sign(let key, let data, let flags):
            let reason = route.reason(for: SignedData(parsing: data))
            do {
                return .signature(try keyring.sign(data, with: key, flags: flags, reason: reason, for: socket))
            } catch {
                log("did not sign (\(reason)): \(error)")
            }
        case .bind(let bind):
            do {
                try route.add(bind)
                return .success
            } catch {
                log("prompts will not name the host of a session-bind: \(error)")
                return .extensionFailure
            }
        case .listExtensions: return .extensions
        case .manage:
            log("ssh-add cannot change or lock this agent. Use `keystorectl import`, `delete`, `lock` or `unlock`.")
        case .malformed: log("refused a malformed request")
        // Clients probe for what an agent can do, so this is no fault.
        case .unknown: break
        }
        return .failure
    }

    /// Nil when the client has finished.
    private func receive() throws -> AgentRequest? {
        var header: [UInt8] = [0, 0, 0, 0]
        let begun = try header.withUnsafeMutableBytes { try socket.read(into: $0) }
        guard begun > 0 else { return nil }
        let deadline = Clocks.monotonic + AgentLimits.stall
        try header.withUnsafeMutableBytes { try fill($0, from: begun, by: deadline) }
        var reader = SSHReader(header)
        let length = Int(clamping: try reader.uint32())
        guard length <= AgentLimits.message else {
            throw Refusal("its request is past the limit of \(AgentLimits.message) bytes")
        }
        // What `ssh-add` sends holds a private key or a password.
        let message = try SecretBytes(count: length) { try fill($0, from: 0, by: deadline) }
        return message.withBytes { AgentRequest(parsing: $0) }
    }

    private func fill(_ buffer: UnsafeMutableRawBufferPointer, from start: Int, by deadline: Duration) throws {
        var filled = start
        while filled < buffer.count {
            // The rest has nearly always come already, so waiting is the exception.
            let count: Int
            do throws(SystemError) {
                count = try systemCall("read a request") {
                    recv(
                        socket.number, buffer.baseAddress?.advanced(by: filled), buffer.count - filled,
                        Int32(MSG_DONTWAIT))
                }
            } catch {
                guard error.code == EAGAIN else { throw error }
                guard try Poll.wait(for: [(socket, .input)], until: deadline)[0] else {
                    throw Refusal("its request took more than \(AgentLimits.stall.wholeSeconds) s")
                }
                continue
            }
            guard count > 0 else { throw Refusal("its request was cut short") }
            filled += count
        }
    }
}
