import JSON
import KeystoreAPI
import KeystoreCore
import POSIX
import SecretMemory
import Varlink

/// One connection, served by its own thread: read a call, answer it, wipe what it left.
final class Conversation {
    /// A message up to this size is not charged, so that small calls work whatever others hold. No reply to a call that
    /// changes something exceeds its request by more.
    private static let allowance: Int = 16 * 1024

    private let stream: MessageStream
    private let caller: Caller
    private let router: Router
    private let admission: Admission
    /// The message memory held for the present call.
    private var reserved: Int = 0

    init(_ socket: Descriptor, with caller: Caller, router: Router, admission: Admission) {
        self.stream = MessageStream(socket, maxSize: Limits.message, patience: Limits.stall)
        (self.caller, self.router, self.admission) = (caller, router, admission)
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
        guard let message else { return false }
        try answer(message)
        return true
    }

    private func answer(_ message: SecretBytes) throws(SystemError) {
        var wantsReply: Bool = true
        let reply: VarlinkReply
        do {
            let call: VarlinkCall = try VarlinkCall(
                json: JSON(parsing: message, maxValues: Limits.valuesInCall), .refuseUnknown)
            wantsReply = !call.oneway
            let request: Request = Request(from: caller) { [socket = stream.socket] in
                !call.oneway && UnixSocket.hasHungUp(socket)
            }
            reply = VarlinkReply(try router.perform(call, request))
        } catch {
            reply = VarlinkReply(error)
        }
        if wantsReply { try send(reply) }
    }

    private func send(_ reply: VarlinkReply) throws(SystemError) {
        var frame: SecretBytes = MessageStream.frame(reply)
        if frame.count > reserved + 2 * Self.allowance, let refusal = reserve(frame.count) {
            frame = MessageStream.frame(VarlinkReply(refusal))
        }
        try stream.send(frame: frame)
    }

    /// Raises what is held to `size`, or says why not.
    private func reserve(_ size: Int) -> KeystoreError? {
        guard size > max(reserved, Self.allowance) else { return nil }
        do {
            try admission.reserve(size - reserved, for: caller.owner)
            reserved = size
            return nil
        } catch {
            return error
        }
    }

    private func releaseMemory() {
        if reserved > 0 { admission.release(reserved, for: caller.owner) }
        reserved = 0
    }
}
