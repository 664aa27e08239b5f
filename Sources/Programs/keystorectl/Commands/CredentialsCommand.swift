import CommandKit
import KeystoreClient
import KeystorePOSIX
import ServiceCredentials

struct CredentialsCommand: Subcommand {
    private static let socket: Option = Option(
        "socket", value: "PATH", kind: .file, summary: "Listen here, and not at \(CredentialServer.usualSocket)")

    let declaration: Command = Command(
        "credentials", summary: "Give systemd the secrets of services that start (root only)",
        discussion: [
            "A unit with LoadCredential=NAME:\(CredentialServer.usualSocket) gets its own secret of that name. "
                + "If it cannot be had, the unit does not start, and this command says why on standard error.",
            "The unit keystored-credentials.socket starts it on demand.",
        ],
        options: [socket],
        examples: [Example("Serve without that unit", "sudo keystorectl credentials --socket /run/credentials.sock")])

    func run(_ context: Context) throws {
        try ProcessHardening.apply()
        let signals = try Signals()
        let server = CredentialServer(daemon: Keystore.defaultSocket) { Keystorectl.program.tell($0) }
        try context.listening(at: Self.socket, orElse: CredentialServer.usualSocket) { listener, announce in
            announce()
            try server.serve(on: listener, until: signals.descriptor)
        }
    }
}
