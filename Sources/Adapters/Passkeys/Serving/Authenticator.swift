import KeystoreClient
import KeystorePOSIX

/// A security key whose credentials are the user's keys under `passkeys/`.
///
/// One thread moves reports between the connections and the `HIDLink`. Each request is answered on a thread of its own,
/// so that keep-alives go out and a cancel is heard while a prompt is open. The two share only `answer`.
package final class Authenticator {
    package enum Source {
        /// A packet socket, on which each client has a connection.
        case listener(Descriptor)
        /// The connection to `keystored-uhid`.
        case relay(Descriptor)
    }

    package enum Ending { case stopped, relayLost }

    static let maxConnections: Int = 64

    private let keystore: Keystore
    private let log: @Sendable (String) -> Void
    private let listener: Descriptor?
    private let answer: Guarded<[UInt8]?> = Guarded(nil)
    private let answered: Wakeup
    private var link: HIDLink = HIDLink()
    /// By their descriptors' numbers.
    private var connections: [HIDLink.Peer: Descriptor] = [:]
    /// Shutting this down cancels the work that is under way.
    private var work: Descriptor?

    package init(on source: Source, keystore: Keystore, log: @escaping @Sendable (String) -> Void) throws(SystemError) {
        self.keystore = keystore
        self.log = log
        answered = try Wakeup()
        switch source {
        case .listener(let socket): listener = socket
        case .relay(let socket):
            listener = nil
            connections[Int(socket.number)] = socket
        }
    }

    /// Serves until `stop` has input, or the relay has gone.
    package func serve(until stop: Descriptor) throws(SystemError) -> Ending {
        defer { windUp() }
        while listener != nil || !connections.isEmpty {
            let peers = Array(connections)
            let watched = peers.map(\.value) + [stop, answered.descriptor] + [listener].compactMap(\.self)
            let ready = try Poll.wait(for: watched.map { ($0, .input) }, until: link.deadline)
            let others = Array(ready.dropFirst(peers.count))
            if others[0] { return .stopped }
            for ((peer, socket), isReady) in zip(peers, ready) where isReady { receive(on: socket, from: peer) }
            if others[1] { takeAnswer() }
            if let listener, others[2] { accept(on: listener) }
            carryOut(link.tick(at: Clocks.monotonic))
        }
        return .relayLost
    }

    private func accept(on listener: Descriptor) {
        guard let socket = UnixSocket.acceptIfAble(on: listener) else { return }
        guard connections.count < Self.maxConnections else {
            return log("a client was turned away, since \(Self.maxConnections) are connected")
        }
        connections[Int(socket.number)] = socket
    }

    private func receive(on socket: Descriptor, from peer: HIDLink.Peer) {
        switch UnixSocket.receivePacket(on: socket, limit: UHIDRelay.reportSize + 1) {
        case nil:
            connections[peer] = nil
            carryOut(link.lose(peer))
        case UHIDRelay.closed where listener == nil: carryOut(link.lose(peer))
        case let packet?: carryOut(link.receive(packet, from: peer, at: Clocks.monotonic))
        }
    }

    private func carryOut(_ effects: [HIDLink.Effect]) {
        for effect in effects {
            switch effect {
            case .send(let message, let peer):
                guard let socket = connections[peer] else { continue }
                for report in message.reports { UnixSocket.offer(report, on: socket) }
            case .start(let request): start(request)
            case .stop: work.map(UnixSocket.shutDown)
            }
        }
    }

    private func start(_ request: [UInt8]) {
        do {
            let (near, far) = try UnixSocket.pair(named: "a request")
            let ceremony = Ceremony(
                keystore: keystore, cancelledBy: far, capacity: listener == nil ? .device : .socket, log: log)
            try Threads.spawn { [answer, answered] in
                let reply = ceremony.answer(request)
                answer.withLock { $0 = reply }
                answered.raise()
            }
            work = near
        } catch {
            log(error.description)
            carryOut(link.finish(with: [CTAPStatus.other.rawValue]))
        }
    }

    private func takeAnswer() {
        answered.lower()
        guard let reply = answer.withLock({ $0.take() }) else { return }
        work = nil
        carryOut(link.finish(with: reply))
    }

    /// Gives a registration that is under way the time to delete its key.
    private func windUp() {
        guard let work else { return }
        UnixSocket.shutDown(work)
        _ = try? Poll.wait(for: [(answered.descriptor, .input)], until: Clocks.monotonic + .seconds(5))
    }
}
