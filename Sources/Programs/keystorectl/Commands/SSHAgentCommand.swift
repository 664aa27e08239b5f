import CommandKit
import Glibc
import KeystorePOSIX
import SSHAgent

struct SSHAgentCommand: Subcommand {
    private static let defaultSocket: String = "keystored/ssh-agent"
    private static let socket: Option = Option(
        "socket", value: "PATH", kind: .file, summary: "Listen here, and not at $XDG_RUNTIME_DIR/\(defaultSocket)")

    let declaration: Command = Command(
        "ssh-agent", summary: "Offer your keys under ssh/ to ssh and git",
        discussion: [
            "Runs until it is interrupted, and says on standard error why it refused a request. "
                + "Point SSH_AUTH_SOCK at its socket.",
            "The user unit keystored-ssh-agent.socket starts it on demand.",
        ],
        options: [socket],
        examples: [Example("Run an agent without systemd", "keystorectl ssh-agent --socket ~/.ssh/agent")])

    func run(_ context: Context) throws {
        try ProcessHardening.apply()
        let signals = try Signals()
        let invocation = context.invocation
        let agent = Agent { Keystorectl.program.tell($0) }
        if let listener = try ActivatedSocket.take() {
            guard invocation[Self.socket] == nil else {
                throw UsageError(
                    "systemd passed a socket, and --socket names another", nextStep: "Remove --socket from the unit.")
            }
            return try agent.serve(listener, until: signals.descriptor)
        }
        let path = try invocation[Self.socket] ?? prepareDefaultSocket()
        let listener = try listen(at: path)
        let inode = try Files.status(of: path)?.inode
        defer {
            if (try? Files.status(of: path))?.inode == inode { try? Files.remove(path) }
        }
        invocation.tell("listening at \(path)")
        try agent.serve(listener, until: signals.descriptor)
    }

    private func prepareDefaultSocket() throws -> String {
        guard let folder = Environment.value(of: "XDG_RUNTIME_DIR") else {
            throw UsageError("XDG_RUNTIME_DIR is not set", nextStep: "Name a socket with --socket PATH.")
        }
        let path = "\(folder)/\(Self.defaultSocket)"
        try Files.makeFolder(Files.parent(of: path), mode: 0o700)
        return path
    }

    private func listen(at path: String) throws(Failure) -> Descriptor {
        do {
            return try UnixSocket.listen(at: path, mode: 0o600)
        } catch {
            throw Failure(
                cause: error.description,
                nextStep: error.code == EADDRINUSE
                    ? "Use the agent that listens there, or name another path with --socket."
                    : "Name another path with --socket.")
        }
    }
}
