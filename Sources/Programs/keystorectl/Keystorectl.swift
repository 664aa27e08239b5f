import CommandKit
import Glibc
import KeystoreAPI

/// A word after `keystorectl`: its declaration and its work.
protocol Subcommand: Sendable {
    var declaration: Command { get }

    func run(_ context: Context) throws
}

@main
enum Keystorectl {
    private static let subcommands: [any Subcommand] = [
        StatusCommand(), DoctorCommand(), CreateCommand(), ListCommand(), ShowCommand(), DeleteCommand(),
        PublicCommand(), SignCommand(), VerifyCommand(), SealCommand(), UnsealCommand(), LockCommand(), UnlockCommand(),
        PasscodeCommand(), PrompterCommand(), AuditCommand(), AttestCommand(), EndorsementCommand(), CertifyCommand(),
        PolicyCommand(), BackupCommand(), PurgeCommand(),
        ResetCommand(),
    ]

    static let program: Program = Program(
        version: Release.version,
        root: Command(
            "keystorectl", summary: "Make and use the keys that keystored keeps for you",
            discussion: [
                "The daemon is at $KEYSTORED_SOCKET, else at \(Release.systemSocket), else at "
                    + "$XDG_RUNTIME_DIR/\(Release.userSocket).",
                "Exit status: 0 done, 1 failed, 2 usage, 3 refused, 4 not found, 5 the daemon cannot be reached.",
            ],
            options: [.json],
            examples: [
                Example("Make a signing key", "keystorectl create release"),
                Example("Sign a file with it", "keystorectl sign release app.tar -o app.sig"),
            ],
            subcommands: subcommands.map(\.declaration)))

    static func main() {
        // A closed pipe ends the command silently, whatever the parent had set. A file size limit is an error to report.
        signal(SIGPIPE, SIG_DFL)
        signal(SIGXFSZ, SIG_IGN)
        var wantsJSON: Bool = Option.json.isOnCommandLine
        do {
            let context: Context = Context(invocation: try program.readCommandLine())
            wantsJSON = context.wantsJSON
            for subcommand: any Subcommand in subcommands
            where subcommand.declaration.name == context.invocation.path.first {
                try subcommand.run(context)
            }
        } catch {
            Failure(error).exit(asJSON: wantsJSON)
        }
    }
}
