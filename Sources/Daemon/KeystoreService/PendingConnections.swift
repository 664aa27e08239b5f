import KeystoreAPI
import KeystorePOSIX

/// Connections whose callers are not yet known, in a queue and with a thread for each uid.
///
/// Finding out who calls reads `/proc` and may ask a directory. A caller can make either stall, and so holds up only
/// its own uid.
final class PendingConnections: Sendable {
    private struct Queue {
        var sockets: [Descriptor] = []
        var lastMoved: Duration = Clocks.monotonic
    }

    /// A queue also holds connections that their callers have closed, so it is longer than their limit by this.
    private static let slack: Int = 256
    /// A full queue that has moved within this time is waited for. So one app's flood delays its user's other apps, and
    /// does not shut them out.
    private static let timeout: Duration = .milliseconds(5)

    /// A uid has a queue for as long as its thread runs.
    private let queues: Monitor<[UInt32: Queue]> = Monitor([:])

    /// Has `receive` called with the socket, after the earlier ones of its uid. For one thread.
    func enter(_ socket: Descriptor, maxConnections: Int, receive: @escaping @Sendable (Descriptor) -> Void) throws {
        let uid = try UnixSocket.credentials(of: socket).uid
        let (lastMoved, total) = queues.read {
            ($0[uid]?.lastMoved ?? .zero, $0.values.reduce(0) { $0 + $1.sockets.count })
        }
        guard uid == 0 || total < 2 * Limits.allConnections else {
            throw KeystoreError.limitExceeded(what: Limits.Passing.connections.rawValue, limit: Limits.allConnections)
        }
        let hasRoom = queues.wait(until: lastMoved + Self.timeout) {
            $0[uid]?.sockets.count ?? 0 < maxConnections + Self.slack ? true : nil
        }
        guard hasRoom == true else {
            throw KeystoreError.limitExceeded(what: Limits.Passing.connections.rawValue, limit: maxConnections)
        }
        try queues.change { queues in
            if queues[uid] == nil {
                try Threads.spawn { while let next = self.next(of: uid) { receive(next) } }
            }
            queues[uid, default: Queue()].sockets.append(socket)
        }
    }

    private func next(of uid: UInt32) -> Descriptor? {
        queues.change { queues in
            if queues[uid]?.sockets.isEmpty == true { queues[uid] = nil }
            queues[uid]?.lastMoved = Clocks.monotonic
            return queues[uid]?.sockets.removeFirst()
        }
    }
}
