import Glibc
import KeystorePOSIX
import Synchronization

/// An SSH agent for this user's keys under `ssh/`. Each client has a thread, so a prompt holds up only its own.
package final class Agent: Sendable {
    private let log: @Sendable (String) -> Void
    private let keyring: Keyring
    private let clients: Atomic<Int> = Atomic(0)

    /// `log` gets the cause of each refusal, from any thread. It must escape what it shows.
    package init(log: @escaping @Sendable (String) -> Void) {
        self.log = log
        keyring = Keyring(log: log)
    }

    /// Serves until `interruption` can be read. `listener` must not block.
    package func serve(_ listener: Descriptor, until interruption: Descriptor) throws(SystemError) {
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
        let uid = try UnixSocket.credentials(of: socket).uid
        guard uid == geteuid() || uid == 0 else { throw Refusal("uid \(uid) is not the agent's own") }
        // Only this thread adds to the count.
        guard clients.load(ordering: .relaxed) < AgentLimits.clients else {
            throw Refusal("\(AgentLimits.clients) are connected, which is the limit")
        }
        clients.add(1, ordering: .relaxed)
        do {
            try Threads.spawn { [self] in
                var connection = AgentConnection(on: socket, keyring: keyring, log: log)
                connection.run()
                clients.subtract(1, ordering: .relaxed)
            }
        } catch {
            clients.subtract(1, ordering: .relaxed)
            throw error
        }
    }
}
