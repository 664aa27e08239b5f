import KeystorePOSIX
import SecretMemory

/// One client's own connection to the upstream agent, which is made when a request first needs it.
///
/// That agent judges `ssh-add -h` and remote loading of providers by the binds on a connection. So no request is passed
/// on before all the client's binds have been, and a new connection gets them all again.
struct UpstreamLink {
    private let upstream: Upstream
    private let client: Descriptor
    private var connection: MessageSocket?
    /// Nil once they are past their limits.
    private var binds: [[UInt8]]? = []
    private var bindsSent: Int = 0

    init(to upstream: Upstream, for client: Descriptor) {
        self.upstream = upstream
        self.client = client
    }

    mutating func note(bind: SecretBytes) {
        guard let kept = binds, kept.count < AgentLimits.binds,
            kept.reduce(bind.count, { $0 + $1.count }) <= AgentLimits.message
        else {
            binds = nil
            return
        }
        binds = kept + [bind.disclosed]
    }

    /// Nil if the agent's own `ssh-agent` is not running, unless it is `starting`. With no `wait`, it waits as long as the client does.
    mutating func exchange(_ message: SecretBytes, starting: Bool, within wait: Duration?) throws -> SecretBytes? {
        guard let binds else { throw Refusal("the client has sent too many session-binds to pass on") }
        let deadline = wait.map { Clocks.monotonic + $0 }
        // It is put back only after a whole exchange, so that a late reply is never taken for the next one.
        var open = connection.take()
        if open?.socket.canBeRead == true { open = nil }
        if open == nil {
            open = try upstream.connect(starting: starting).map(MessageSocket.init)
            bindsSent = 0
        }
        guard let open else { return nil }
        for bind in binds.dropFirst(bindsSent) { _ = try ask(SecretBytes(copying: bind), on: open, by: deadline) }
        bindsSent = binds.count
        let reply = try ask(message, on: open, by: deadline)
        connection = open
        return reply
    }

    private func ask(_ message: SecretBytes, on connection: MessageSocket, by deadline: Duration?) throws -> SecretBytes
    {
        try connection.send(message, by: deadline ?? Clocks.monotonic + AgentLimits.stall)
        let ready = try Poll.wait(for: [(connection.socket, .input), (client, .endOfInput)], until: deadline)
        guard ready[0] else { throw Refusal(ready[1] ? "the client has gone" : "it is busy or has hung") }
        guard let reply = try connection.receive(by: deadline) else { throw Refusal("it hung up") }
        return reply
    }
}
