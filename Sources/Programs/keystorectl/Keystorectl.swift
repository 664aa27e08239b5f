import CommandKit
import DesktopSetup
import KeystoreAPI
import KeystoreCommands

@main
enum Keystorectl {
    private static let subcommands: [any Subcommand<Context>] = [
        SetupCommand(),
        StatusCommand(), DoctorCommand(), CreateCommand(), ImportCommand(), ListCommand(), ShowCommand(),
        RenameCommand(), RestrictCommand(), AttributeCommand(), WatchCommand(), DeleteCommand(),
        PublicCommand(), SignCommand(), VerifyCommand(), CSRCommand(), CertificateCommand(), SealCommand(),
        UnsealCommand(), DecryptCommand(), SecretCommand(), SecretServiceCommand(), CredentialsCommand(), LockCommand(),
        UnlockCommand(),
        PasscodeCommand(), RecoveryCommand(), PrompterCommand(), SSHAgentCommand(), PasskeysCommand(), AuditCommand(),
        AttestCommand(), MachineIDCommand(), EndorsementCommand(),
        CertifyCommand(),
        PolicyCommand(), BackupCommand(), PurgeCommand(), AdoptCommand(),
        ResetCommand(),
    ]

    static let program: Program = Program(
        version: Release.version,
        root: Command(
            "keystorectl", summary: "Make and use the keys and secrets that keystored keeps for you",
            discussion: [
                "The daemon is at $KEYSTORED_SOCKET, else at \(Release.systemSocket), else at "
                    + "$XDG_RUNTIME_DIR/\(Release.userSocket).",
                "Exit status: 0 done, 1 failed, 2 usage, 3 refused, 4 not found, 5 the daemon cannot be reached.",
            ],
            options: [.json],
            examples: [
                Example("Set up SSH, git signing and prompts", "keystorectl setup"),
                Example("Make a signing key", "keystorectl create release"),
                Example("Sign a file with it", "keystorectl sign release app.tar -o app.sig"),
            ],
            subcommands: subcommands.map(\.declaration)))

    static func main() {
        program.standIn(after: "-Y", otherwise: Failure.seeDoctor, GitSigner.run)
        program.run(otherwise: Failure.seeDoctor) { invocation in
            try forbidDumps()
            try StoreFolder.checkOutputs(of: invocation)
            try invocation.dispatch(to: subcommands, with: Context(invocation: invocation))
        }
    }
}
