internal import CSystemd
import CommandKit
import Glibc
import KeystorePOSIX
import KeystoreText
import RelyingParty

struct Serve: Subcommand {
    private static let listen: Option = Option(
        "listen", value: "HOST:PORT", default: "127.0.0.1:4433", summary: "Where devices connect")
    private static let adminListen: Option = Option(
        "admin-listen", value: "HOST:PORT", default: "127.0.0.1:4434", summary: "Where administrators connect")
    private static let adminTokenFile: Option = Option(
        "admin-token-file", value: "FILE", kind: .file,
        summary: "The admin listener's bearer token (default: admin-token, made beside the secrets file)")
    private static let check: Option = Option(
        "check",
        summary: "Only read the options, the configuration and the files that they name, and fail if one is faulty")

    let declaration: Command = Command(
        "serve", summary: "Serve sign-in with device keys",
        discussion: [
            "Runs in the foreground. With SQLite it makes its database, its secrets and "
                + "its admin token on the first start.",
            "SIGHUP reloads the configuration, and keeps the old one if the new one is faulty. SIGTERM stops it.",
        ],
        options: [.database, listen, adminListen, adminTokenFile, check],
        examples: [
            Example("Try it out", "devicebind-server serve --dev"),
            Example(
                "One of several instances",
                "devicebind-server serve --config server.yml --secrets-file secrets.json "
                    + "--database 'postgres://db/devicebind?sslmode=verify-full'"
            ),
        ])

    func run(_ invocation: Invocation) throws {
        try ProcessHardening.apply()
        var options = try Server.Options(
            listen: invocation.required(Self.listen).withoutSurroundingBlanks,
            adminListen: invocation.required(Self.adminListen).withoutSurroundingBlanks)
        options.database = invocation[.database]
        options.secretsFile = invocation[.secretsFile]
        options.adminTokenFile = invocation[Self.adminTokenFile]
        guard !invocation.has(Self.check) else { return try Server.check(invocation.configuration(), options) }
        let signals = try Signals()
        let server = try Server(invocation.configuration(), options) { invocation.tell($0) }
        sd_notify(0, "READY=1")
        while try signals.next() == .reload { server.reload() }
        sd_notify(0, "STOPPING=1")
        server.stop()
        // Threads may still be inside OpenSSL, which its exit handlers would tear down under them.
        _exit(0)
    }
}
