import KeystoreAPI
import KeystoreCore
import KeystoreJSON
import KeystorePOSIX
import KeystoreVarlink
import SecretMemory

/// One connection, served by its own thread: read a call, answer it, wipe what it left.
final class Conversation {
    /// A message up to this size is not charged, so that small calls work whatever others hold. No reply to a call that
    /// changes something exceeds its request by more.
    private static let allowance: Int = 16 * 1024

    private let stream: MessageStream
    private let peer: any Peer
    /// Whose share the connection counts against: its owner when it was admitted.
    private let owner: Owner
    private let router: Router
    private let admission: Admission
    /// The message memory held for the present call.
    private var reserved: Int = 0
    /// A first call may have lain in systemd's socket for hours. If its caller has given up, it must not run now,
    /// unless it is a lock.
    private var isFirstCall: Bool = true

    init(_ socket: Descriptor, with peer: any Peer, chargedTo owner: Owner, router: Router, admission: Admission) {
        self.stream = MessageStream(socket, maxSize: Limits.message, patience: Limits.stall)
        (self.peer, self.owner, self.router, self.admission) = (peer, owner, router, admission)
    }

    /// Returns when the peer hangs up or stalls.
    func run() {
        var goesOn: Bool = true
        while goesOn {
            goesOn = (try? serveOneCall()) ?? false
            releaseMemory()
            Threads.wipeStack()
        }
    }

    @inline(never)
    private func serveOneCall() throws -> Bool {
        var refusal: KeystoreError?
        let message: SecretBytes?
        do {
            message = try stream.receive { size in
                refusal = reserve(size)
                return refusal == nil
            }
        } catch {
            guard error == .tooLarge || error == .noRoom else { return false }
            releaseMemory()
            try send(VarlinkReply(refusal ?? .limitExceeded(what: "bytes in a message", limit: Limits.message)))
            try stream.skipMessage()
            return true
        }
        guard let message: SecretBytes else { return false }
        try answer(message)
        return true
    }

    private func answer(_ message: SecretBytes) throws {
        defer { isFirstCall = false }
        var wantsReply: Bool = true
        let reply: VarlinkReply
        do {
            let call: VarlinkCall = try VarlinkCall(parsing: message)
            wantsReply = !call.oneway
            if isFirstCall, wantsReply, !call.isLock, try Poll.wait(for: [(stream.socket, .hangUp)], until: .zero)[0] {
                return
            }
            let request: Request = Request(from: try peer.caller(), waitingOn: wantsReply ? stream.socket : nil)
            let replies: ReplyStream? = call.more && wantsReply ? ReplyStream(stream: stream) : nil
            reply = VarlinkReply(try router.perform(call, request, replies: replies))
        } catch let error as ReplyStream.Broken {
            throw error
        } catch {
            reply = VarlinkReply(error)
        }
        if wantsReply { try send(reply) }
    }

    private func send(_ reply: VarlinkReply) throws(SystemError) {
        var frame: SecretBytes = MessageStream.frame(reply)
        if frame.count > reserved + 2 * Self.allowance, let refusal: KeystoreError = reserve(frame.count) {
            frame = MessageStream.frame(VarlinkReply(refusal))
        }
        try stream.send(frame: frame)
    }

    /// Raises what is held to `size`, or says why not.
    private func reserve(_ size: Int) -> KeystoreError? {
        guard size > max(reserved, Self.allowance) else { return nil }
        do {
            try admission.reserve(size - reserved, for: owner)
            reserved = size
            return nil
        } catch {
            return error
        }
    }

    private func releaseMemory() {
        if reserved > 0 { admission.release(reserved, for: owner) }
        reserved = 0
    }
}
