import CommandKit
import KeystoreAPI

/// The command line of keystored.
enum Declaration {
    static let socket: Option = Option(
        "socket", value: "PATH", kind: .file, default: Release.systemSocket,
        summary: "Where to listen, unless systemd passes a socket")
    static let stateFolder: Option = Option(
        "state-dir", value: "DIR", kind: .folder, default: Release.systemState, summary: "The folder of the store")
    static let policyFolder: Option = Option(
        "policy-dir", value: "DIR", kind: .folder,
        summary: "Read policy from here alone (default: /usr/share/keystored/policies, then /etc/keystored/policies)")
    static let printsSocket: Option = Option(
        "prints-socket", value: "PATH", kind: .file, default: "/run/keystored/prints",
        summary: "Where keystored-prints listens")
    static let backend: Option = Option(
        "backend", value: "KIND", kind: .choice(["auto", "tpm", "file"]),
        summary:
            "What protects the store; auto takes the TPM for a new store if the machine has one (default: Backend= in the policy)"
    )
    static let tcti: Option = Option(
        "tcti", value: "STRING",
        summary: "How to reach the TPM, such as swtpm:path=SOCKET (default: device:/dev/tpmrm0)")

    static let program: Program = Program(
        version: Release.version,
        root: Command(
            "keystored", summary: "Hold keys that cannot be exported, in the TPM or in a sealed file",
            discussion: [
                "Runs in the foreground and makes its store on the first start. A store stays on its backend for life. "
                    + "If the store cannot be opened, the daemon keeps running and `keystorectl status` says why.",
                "SIGHUP reloads the policy, and keeps the old one if the new one is faulty. SIGTERM stops it cleanly.",
            ],
            options: [socket, stateFolder, policyFolder, backend, tcti, printsSocket],
            examples: [
                Example("Serve the whole machine", "keystored"),
                Example(
                    "Run a private daemon without a TPM",
                    "keystored --backend file --socket $XDG_RUNTIME_DIR/keystored/socket --state-dir ~/.local/state/keystored"
                ),
            ]))
}
