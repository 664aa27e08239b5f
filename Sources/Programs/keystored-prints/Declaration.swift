import CommandKit
import KeystoreAPI

/// The command line of keystored-prints.
enum Declaration {
    static let socket: Option = Option(
        "socket", value: "PATH", kind: .file, summary: "Where to listen, unless systemd passes a socket")
    static let user: Option = Option(
        "user", value: "NAME", summary: "The daemon's user, who alone may connect to --socket (default: this one)")
    static let folder: Option = Option(
        "prints-dir", value: "DIR", kind: .folder, default: "/var/lib/fprint", summary: "Where fprintd keeps prints")

    static let program: Program = Program(
        version: Release.version,
        root: Command(
            "keystored-prints", summary: "Tell keystored when a user's enrolled fingerprints have changed",
            discussion: [
                "Only root can read fprintd's files, and keystored does not run as root. This helper gives it a digest "
                    + "of one user's files, and never the prints themselves.",
                "On a socket from systemd it exits when idle. With --socket it runs until it is stopped.",
            ],
            options: [socket, user, folder],
            examples: [
                Example("Serve without systemd", "keystored-prints --socket /run/keystored/prints --user keystored")
            ]))
}
