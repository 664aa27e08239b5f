import Glibc
import KeystoreAPI
import KeystoreCore
import KeystorePOSIX
import KeystorePolicyFiles
import KeystoreVarlink

/// Accepts connections, and gives each one that is admitted a thread.
package final class Server: Sendable {
    /// Says who is at the other end of a socket, or refuses them.
    package typealias Identify = @Sendable (Descriptor) throws -> any Peer

    /// A refused connection stays open for a moment. Closing it at once would fail the client's first write, and most
    /// clients would then never read why.
    private static let linger: Duration = .seconds(2)
    private static let maxLingering: Int = 64
    /// How many calls of a process that has exited are searched for a lock, and how long each may be.
    private static let lastCalls: Int = 16
    private static let lastCallSize: Int = 16 * 1024

    private let listener: Descriptor
    private let router: Router
    private let identify: Identify
    private let settings: Settings
    private let pending: PendingConnections = PendingConnections()
    private let quotas: Quotas = Quotas()
    private let open: Monitor<[Int32: Descriptor]> = Monitor([:])
    private let refused: Monitor<[(socket: Descriptor, until: Duration)]> = Monitor([])
    /// Tells `serve` that there is a further connection to close in time.
    private let refusal: Wakeup

    package init(listener: Descriptor, router: Router, settings: Settings, identify: @escaping Identify) throws {
        refusal = try Wakeup()
        self.listener = listener
        self.router = router
        self.settings = settings
        self.identify = identify
    }

    /// Serves until `interruption` can be read, which gives true, or until `end` on `Clocks.monotonic`.
    package func serve(until interruption: Descriptor, or end: Duration?) throws(SystemError) -> Bool {
        while end.map({ Clocks.monotonic < $0 }) ?? true {
            refusal.lower()
            let deadline = refused.change { refused in
                refused.removeAll { $0.until <= Clocks.monotonic }
                return [refused.first?.until, end].compactMap(\.self).min()
            }
            let ready = try Poll.wait(
                for: [(interruption, .input), (listener, .input), (refusal.descriptor, .input)], until: deadline)
            if ready[0] { return true }
            if ready[1] { accept() }
        }
        return false
    }

    /// Takes no further calls, and waits up to `limit` for those under way to be answered.
    package func drain(within limit: Duration) {
        open.read { for socket in $0.values { shutdown(socket.number, Int32(SHUT_RD)) } }
        _ = open.wait(until: Clocks.monotonic + limit) { $0.isEmpty ? true : nil }
    }

    private func accept() {
        guard let socket = UnixSocket.acceptIfAble(on: listener) else { return }
        refusing(socket) {
            // Finding out who calls may take a thread.
            try MemoryClaim().add(Threads.stackSize, isUrgent: UnixSocket.credentials(of: socket).uid == 0)
            try pending.enter(socket, maxConnections: settings.current.maxConnections) { socket in
                self.refusing(socket) { try self.serve(on: socket, with: self.peer(on: socket)) }
            }
        }
    }

    /// A lock gives nothing away, so one that a process sent before it exited is obeyed on the strength of its uid.
    private func peer(on socket: Descriptor) throws -> any Peer {
        do {
            return try identify(socket)
        } catch let exited as CallerExited {
            let caller = Caller(
                owner: .user(exited.uid), uid: exited.uid, process: nil)
            let stream = MessageStream(socket, maxSize: Self.lastCallSize, timeout: .milliseconds(10))
            for _ in 0..<Self.lastCalls {
                let hasMore = stream.hasUnreadInput || (try? Poll.wait(for: [(socket, .input)], until: .zero)) == [true]
                guard hasMore, let message = try? stream.receive() else { break }
                guard let call = try? VarlinkCall(parsing: message), call.isLock else { continue }
                _ = try? router.perform(call, in: Call(onewayFrom: caller), replies: nil)
            }
            throw exited.refusal
        }
    }

    /// Tells the caller of any error.
    private func refusing(_ socket: Descriptor, unless step: () throws -> Void) {
        do {
            try step()
        } catch {
            try? UnixSocket.send(MessageStream.frame(VarlinkReply(error)), on: socket, by: Clocks.monotonic)
            shutdown(socket.number, Int32(SHUT_WR))
            refused.change { $0 = $0.suffix(Self.maxLingering - 1) + [(socket, Clocks.monotonic + Self.linger)] }
            refusal.raise()
        }
    }

    private func serve(on socket: Descriptor, with peer: any Peer) throws {
        let caller = try peer.caller()
        let smallCalls = try MemoryClaim(Limits.smallMessage * Limits.copiesInCall, isUrgent: caller.isRoot)
        try quotas.admit(caller, maxConnections: settings.current.maxConnections)
        open.change { $0[socket.number] = socket }
        let end: @Sendable () -> Void = {
            smallCalls.release()
            self.quotas.dismiss(caller)
            self.open.change { $0[socket.number] = nil }
        }
        do {
            try Threads.spawn {
                Connection(
                    socket, with: peer, chargedTo: caller.owner, router: self.router, quotas: self.quotas
                ).run()
                end()
            }
        } catch {
            end()
            throw error
        }
    }
}
