import KeystoreAPI
import KeystoreCore
import KeystoreJSON
import KeystorePOSIX
import KeystoreVarlink
import SecretMemory

/// One connection, served by its own thread: read a call, answer it, wipe what it left.
final class Connection {
    private let stream: MessageStream
    private let peer: any Peer
    /// Whose share the connection counts against: its owner when it was admitted.
    private let owner: Owner
    private let router: Router
    private let quotas: Quotas
    private lazy var pipeline: Pipeline = Pipeline(with: peer, chargedTo: owner, router: router, quotas: quotas)
    private var pacing: Pacing = Pacing()
    private let memory: MemoryClaim = MemoryClaim()
    /// The message memory held for the present call.
    private var reserved: Int = 0
    /// A first call may have lain in systemd's socket for hours. If its caller has given up, it must not run now,
    /// unless it is a lock.
    private var isFirstCall: Bool = true

    init(_ socket: Descriptor, with peer: any Peer, chargedTo owner: Owner, router: Router, quotas: Quotas) {
        self.stream = MessageStream(socket, maxSize: Limits.message, timeout: Limits.stall)
        self.peer = peer
        self.owner = owner
        self.router = router
        self.quotas = quotas
    }

    /// Returns when the peer hangs up or stalls.
    func run() {
        var goesOn = true
        while goesOn {
            goesOn = (try? serveOneCall()) ?? false
            tidyUp()
        }
    }

    private func tidyUp() {
        releaseMemory()
        Threads.wipeStack()
    }

    @inline(never)
    private func serveOneCall() throws -> Bool {
        var refusal: KeystoreError?
        var message: SecretBytes?
        pacing.pause(for: stream.socket)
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
        guard message != nil else { return false }
        pacing.noteCall(isPipelined: stream.hasUnreadInput)
        let isPipelined = stream.hasUnreadInput && !isFirstCall && reserved == 0
        var inTurn = [message.take()].compactMap(\.self)
        if isPipelined { try pipeline.serve(&inTurn, on: stream) }
        while !inTurn.isEmpty {
            try answer(inTurn.removeFirst())
            if !inTurn.isEmpty { tidyUp() }
        }
        return true
    }

    @inline(never)
    private func answer(_ bytes: SecretBytes) throws {
        defer { isFirstCall = false }
        var wantsReply = true
        let reply: VarlinkReply
        do {
            try memory.add(forMessageOf: bytes.count)
            let message = try VarlinkCall(parsing: bytes)
            wantsReply = !message.oneway
            if isFirstCall, wantsReply, !message.isLock, try Poll.wait(for: [(stream.socket, .hangUp)], until: .zero)[0]
            {
                return
            }
            // A change that was made must not be answered with a refusal.
            if let size = message.largestReply, let refusal = reserve(size) { throw refusal }
            let caller = try peer.caller()
            let cancellation = CancellationToken(when: stream.socket, is: .hangUp)
            let call =
                wantsReply ? Call(from: caller, cancellation: cancellation, memory: memory) : Call(onewayFrom: caller)
            let replies = message.more && wantsReply ? ReplyStream(stream: stream) : nil
            reply = VarlinkReply(try router.perform(message, in: call, replies: replies))
        } catch let error as ReplyStream.Broken {
            throw error
        } catch {
            reply = VarlinkReply(error)
        }
        if wantsReply { try send(reply) }
    }

    private func send(_ reply: VarlinkReply) throws(SystemError) {
        var frame = MessageStream.frame(reply)
        if frame.count > reserved + 2 * Limits.smallMessage, let refusal = reserve(frame.count) {
            frame = MessageStream.frame(VarlinkReply(refusal))
        }
        try stream.send(frame: frame)
    }

    /// Raises what is held to `size`, or says why not.
    private func reserve(_ size: Int) -> KeystoreError? {
        guard size > max(reserved, Limits.smallMessage) else { return nil }
        do {
            try memory.add(size - reserved)
            try quotas.reserve(size - reserved, for: owner)
            reserved = size
            return nil
        } catch {
            return KeystoreError(error)
        }
    }

    private func releaseMemory() {
        if reserved > 0 { quotas.release(reserved, for: owner) }
        reserved = 0
        memory.release()
    }
}
