import KeystoreAPI
import KeystorePOSIX
import KeystoreVarlink

/// Lets one thread end another's wait for a reply. It hangs up, which also tells the daemon to drop the call.
final class Cancellation: @unchecked Sendable {
    /// Guarded by `ForkSafeLock`, as is `awaited`.
    private var isCancelled: Bool = false
    private var awaited: Descriptor?
    /// A socket whose end cancels too.
    private let requester: Descriptor?

    init(requester: Descriptor? = nil) { self.requester = requester }

    var isLive: Bool { ForkSafeLock.withLock { !isCancelled } }

    func cancel() {
        ForkSafeLock.withLock {
            isCancelled = true
            if let awaited { UnixSocket.shutDown(awaited) }
        }
    }

    func receive(on connection: Connection, within timeout: Duration?) throws(KeystoreError) -> VarlinkReply {
        guard watch(connection.stream.socket) else { throw .cancelled }
        let outcome = Result { () throws(KeystoreError) in
            try connection.receive(within: timeout, for: requester)
        }
        guard watch(nil) else { throw .cancelled }
        return try outcome.get()
    }

    /// Returns false once cancelled.
    private func watch(_ socket: Descriptor?) -> Bool {
        ForkSafeLock.withLock {
            awaited = isCancelled ? nil : socket
            return !isCancelled
        }
    }
}
