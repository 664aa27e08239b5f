import CommandKit
import KeystoreAPI

@main
enum Devicebind {
    private static let subcommands: [any Subcommand<Context>] = [
        SignInCommand(), EnrollCommand(), LoginCommand(), StepUpCommand(), ChangePINCommand(), RotateCommand(),
        InviteCommand(), DevicesCommand(), RemoveCommand(), WhoAmICommand(), TokenCommand(), OpenCommand(),
        ChangePasswordCommand(), LogoutCommand(),
        ForgetCommand(),
    ]

    private static let program: Program = Program(
        version: Release.version,
        root: Command(
            "devicebind", summary: "Sign in with this device's key and a PIN or a finger",
            discussion: [
                "An account remembers its server, --ca-file and --pinned-key. An empty value drops either of the two.",
                "Exit status: 0 done, 1 failed, 2 usage, 3 refused, 4 not found, 5 the server or keystored cannot be reached.",
            ],
            options: [.server, .account, .stateFolder, .caFile, .pinnedKey, .json],
            examples: [
                Example("Sign in by password", "devicebind --server https://login.example.org signin ada@example.org"),
                Example("Enrol this device with a PIN", "devicebind enroll"),
                Example("From then on", "devicebind login"),
            ],
            subcommands: subcommands.map(\.declaration)))

    static func main() {
        program.run { invocation in
            try forbidDumps()
            try invocation.checkStandardInput(secrets: Option.secretFiles)
            try invocation.dispatch(to: subcommands, with: Context(invocation: invocation))
        }
    }
}
