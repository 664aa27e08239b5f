import KeystorePOSIX

/// The upstream agent's socket is the agent's own.
package struct UpstreamLoop: Error, CustomStringConvertible {
    let path: String

    package var description: String { "the upstream \(path) is this agent itself" }
}

/// The agent that has the keys which are not the keystore's: the user's choice, or else a `StockAgent`.
///
/// A stock agent has no keys until a client adds one, so it is started then, and again then if it has died.
final class Upstream: Sendable {
    private let chosen: String?
    private let listener: Descriptor
    private let stock: Guarded<StockAgent?> = Guarded(nil)

    /// The chosen agent may start later, so only a loop is an error now.
    init(at chosen: String?, behind listener: Descriptor) throws(UpstreamLoop) {
        self.chosen = chosen
        self.listener = listener
        do {
            _ = try connect(starting: false)
        } catch {
            if let loop = error as? UpstreamLoop { throw loop }
        }
    }

    var exists: Bool { chosen != nil || stock.withLock { $0 != nil } }

    /// Nil if there is no agent to ask.
    func connect(starting: Bool) throws -> Descriptor? {
        guard let path = try chosen ?? stockSocket(starting: starting) else { return nil }
        let socket = try UnixSocket.connect(to: path, by: Clocks.monotonic + AgentLimits.upstreamWait)
        guard try !UnixSocket.isConnected(socket, to: listener) else { throw UpstreamLoop(path: path) }
        let peer = try UnixSocket.credentials(of: socket)
        guard peer.isOursOrRoot else {
            throw Refusal("\(path) is served by uid \(peer.uid), who must not get your keys")
        }
        return socket
    }

    func stop() { stock.withLock { $0.take()?.stop() } }

    private func stockSocket(starting: Bool) throws -> String? {
        try stock.withLock { stock in
            if stock?.isRunning == false { stock.take()?.stop() }
            if stock == nil, starting { stock = try StockAgent() }
            return stock?.socket
        }
    }
}
