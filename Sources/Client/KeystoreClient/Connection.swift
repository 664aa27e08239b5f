import Glibc
import KeystoreAPI
import KeystoreJSON
import KeystorePOSIX
import KeystoreVarlink
import SecretMemory

/// One connection to the daemon, used by one thread at a time.
final class Connection: @unchecked Sendable {
    private(set) var stream: MessageStream
    /// When every wait on this connection ends, on `Clocks.monotonic`.
    private let deadline: Duration?
    /// How long the first call may lie unread. systemd takes connections for a daemon that fails at every start, and
    /// a sound one may first wait half a minute for the TPM.
    private let startTimeout: Duration
    private var hasReplied: Bool = false
    private let pid: pid_t = getpid()
    private let uid: uid_t = geteuid()

    init(to socket: String, by deadline: Duration? = nil, startTimeout: Duration = .seconds(45)) throws(KeystoreError) {
        self.deadline = deadline
        self.startTimeout = startTimeout
        do {
            stream = MessageStream(
                try UnixSocket.connect(to: socket, by: deadline), maxSize: Limits.message, timeout: Limits.stall)
        } catch {
            throw .unreachable(socket: socket, reason: error.reason)
        }
    }

    deinit {
        // A child may have closed what it inherited and given the number to another file, so it must not close it.
        if !belongsToProcess { _ = Unmanaged.passRetained(stream.socket) }
    }

    /// False in a child, where replies would go to either process, and after a change of uid, since the daemon takes
    /// the caller to be whoever connected.
    var belongsToCaller: Bool { belongsToProcess && uid == geteuid() }

    var belongsToProcess: Bool { pid == getpid() }

    /// Returns false if the daemon had closed the connection, so that the call cannot have taken effect.
    func send(_ call: VarlinkCall) throws(KeystoreError) -> Bool { try send(frame: MessageStream.frame(call)) }

    func send(frame: SecretBytes) throws(KeystoreError) -> Bool {
        guard frame.count <= Limits.message + 1 else {
            throw .limitExceeded(what: "bytes in a message", limit: Limits.message)
        }
        do {
            try UnixSocket.send(frame, on: stream.socket, by: deadline ?? Clocks.monotonic + Limits.stall)
            return true
        } catch {
            guard error.code == EPIPE || error.code == ECONNRESET else { throw .connectionLost(reason: error.reason) }
            return false
        }
    }

    func receive(within timeout: Duration?, for requester: Descriptor? = nil) throws(KeystoreError) -> VarlinkReply {
        if !stream.hasUnreadInput { try awaitInput(within: timeout, for: requester) }
        let message: SecretBytes?
        do {
            message = try stream.receive()
        } catch .system(let error) {
            throw .connectionLost(reason: error.reason)
        } catch {
            throw error == .cutShort
                ? .connectionLost(reason: "half a reply came") : .malformedReply(reason: "too long")
        }
        guard let message else { throw .connectionLost(reason: "it closed the connection") }
        hasReplied = true
        do {
            return try VarlinkReply(json: JSON(parsing: message, maxValues: Limits.message / 8), .ignoreUnknown)
        } catch {
            throw .malformedReply(reason: error.description)
        }
    }

    /// Leaves the waiting before `receive` to `awaitReply`, with the same limits.
    func wait(by awaitReply: ReplyWait, within timeout: Duration?) throws(KeystoreError) {
        if !hasReplied, timeout == nil, !awaitReply(stream.socket, startTimeout), isCallUnread { throw .unread }
        guard awaitReply(stream.socket, timeout) else { throw .silence }
    }

    /// Returns at once if nothing but the reply can end the wait, which saves most calls a `poll`.
    private func awaitInput(within timeout: Duration?, for requester: Descriptor?) throws(KeystoreError) {
        let end = deadline ?? timeout.map { Clocks.monotonic + $0 }
        guard end != nil || requester != nil || !hasReplied else { return }
        if !hasReplied, try !hasInput(by: end ?? Clocks.monotonic + startTimeout, for: requester), isCallUnread {
            throw .unread
        }
        guard try hasInput(by: end, for: requester) else { throw .silence }
        if let deadline {
            // The rest of a reply that has begun gets only the time that is left.
            stream = MessageStream(stream.socket, maxSize: Limits.message, timeout: deadline - Clocks.monotonic)
        }
    }

    private func hasInput(by end: Duration?, for requester: Descriptor?) throws(KeystoreError) -> Bool {
        var awaited: [(Descriptor, Poll.Interest)] = [(stream.socket, .input)]
        if let requester { awaited.append((requester, .endOfInput)) }
        let ready: [Bool]
        do {
            ready = try Poll.wait(for: awaited, until: end)
        } catch {
            throw .connectionLost(reason: error.reason)
        }
        guard ready[0] || !ready.contains(true) else { throw .cancelled }
        return ready[0]
    }

    /// A Unix socket's output counts as queued until the peer has read it.
    private var isCallUnread: Bool {
        var queued: Int32 = 0
        return ioctl(stream.socket.number, UInt(TIOCOUTQ), &queued) == 0 && queued > 0
    }
}

extension KeystoreError {
    static let silence: KeystoreError = .connectionLost(reason: "nothing came in time")
    static let unread: KeystoreError = .connectionLost(
        reason: "it has not read the call, and may be failing to start: see `journalctl -u keystored`")

    /// The connection broke, as an idle one does or any at a restart, so a new one may do better.
    var isBreak: Bool {
        guard case .connectionLost = self else { return false }
        return self != .unread && self != .silence
    }
}
