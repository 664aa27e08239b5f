import CommandKit
import KeystorePOSIX
import KeystoreText
import SSHAgent

struct SSHAgentCommand: Subcommand {
    private static let socket: Option = Option(
        "socket", value: "PATH", kind: .file, summary: "Listen here, and not at $XDG_RUNTIME_DIR/\(Agent.usualSocket)")
    private static let upstream: Option = Option(
        "upstream", value: "PATH", kind: .file,
        summary: "Pass other keys to the agent at this socket, and start no ssh-agent")
    private static let knownHosts: Option = Option(
        "known-hosts", value: "FILES", kind: .file, summary: "Also know the hosts in these files, with commas between")

    let declaration: Command = Command(
        "ssh-agent", summary: "Offer your keys under ssh/ to ssh and git",
        discussion: [
            "Runs until it is interrupted, and says on standard error why it refused a request. "
                + "Point SSH_AUTH_SOCK at its socket.",
            "Keys that ssh-add adds go to a stock ssh-agent, which this one starts and stops.",
            "The user unit keystored-ssh-agent.socket starts it on demand.",
        ],
        options: [socket, upstream, knownHosts],
        examples: [Example("Run an agent without systemd", "keystorectl ssh-agent --socket ~/.ssh/agent")])

    func run(_ context: Context) throws {
        try ProcessHardening.apply()
        let signals = try Signals()
        try context.listening(at: Self.socket, orElse: prepareDefaultSocket()) { listener, announce in
            let agent = try agent(on: listener, context.invocation)
            announce()
            try agent.serve(until: signals.descriptor)
        }
    }

    private func agent(on listener: Descriptor, _ invocation: Invocation) throws(UsageError) -> Agent {
        let files = invocation[Self.knownHosts]?.commaSeparatedItems ?? []
        do {
            return try Agent(on: listener, upstream: invocation[Self.upstream], knownHosts: files) {
                Keystorectl.program.tell($0)
            }
        } catch {
            throw UsageError(error.description, nextStep: "Give --upstream another agent's socket, or leave it out.")
        }
    }

    private func prepareDefaultSocket() throws -> String {
        guard let folder = Environment.value(of: "XDG_RUNTIME_DIR") else {
            throw UsageError("XDG_RUNTIME_DIR is not set", nextStep: "Name a socket with --socket PATH.")
        }
        let path = "\(folder)/\(Agent.usualSocket)"
        try Files.makeFolder(Files.parent(of: path), mode: 0o700)
        return path
    }
}
