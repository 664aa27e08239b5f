import KeystorePOSIX
import Synchronization

/// An SSH agent for this user's keys under `ssh/`, which passes all else on to a stock agent.
///
/// Each client has a thread, so a prompt holds up only its own.
package final class Agent: Sendable {
    /// Under `XDG_RUNTIME_DIR`.
    package static let usualSocket: String = "keystored/ssh-agent"

    private let log: @Sendable (String) -> Void
    private let keyring: Keyring
    private let hosts: HostDirectory
    private let upstream: Upstream
    private let lock: AgentLock = AgentLock()
    private let listener: Descriptor
    private let clients: Atomic<Int> = Atomic(0)

    /// `listener` must not block. Without an `upstream`, the agent starts its own. The `knownHosts` files add to those
    /// that `ssh` reads by default. `log` gets the cause of each refusal, from any thread. It must escape what it shows.
    package init(
        on listener: Descriptor, upstream: String?, knownHosts: [String], log: @escaping @Sendable (String) -> Void
    )
        throws(UpstreamLoop)
    {
        self.listener = listener
        self.upstream = try Upstream(at: upstream, behind: listener)
        self.log = log
        hosts = HostDirectory(home: Environment.value(of: "HOME"), adding: knownHosts)
        keyring = Keyring(beside: self.upstream, log: log)
    }

    /// Serves until `interruption` can be read.
    package func serve(until interruption: Descriptor) throws(SystemError) {
        defer { upstream.stop() }
        while try !Poll.wait(for: [(interruption, .input), (listener, .input)], until: nil)[0] {
            guard let socket = UnixSocket.acceptIfAble(on: listener) else { continue }
            do {
                try admit(socket)
            } catch {
                log("refused a client: \(error)")
            }
        }
    }

    private func admit(_ socket: Descriptor) throws {
        let peer = try UnixSocket.credentials(of: socket)
        guard peer.isOursOrRoot else { throw Refusal("uid \(peer.uid) is not the agent's own") }
        // Only this thread adds to the count.
        guard clients.load(ordering: .relaxed) < AgentLimits.clients else {
            throw Refusal("\(AgentLimits.clients) are connected, which is the limit")
        }
        clients.add(1, ordering: .relaxed)
        do {
            try Threads.spawn { [self] in
                let client = Client(socket: socket, pid: peer.pid > 0 ? peer.pid : nil)
                var connection = AgentConnection(
                    client: client, keyring: keyring, hosts: hosts, lock: lock,
                    link: UpstreamLink(to: upstream, for: socket), log: log, route: Route(from: client.party))
                connection.run()
                clients.subtract(1, ordering: .relaxed)
            }
        } catch {
            clients.subtract(1, ordering: .relaxed)
            throw error
        }
    }
}
