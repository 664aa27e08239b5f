import CommandKit
import KeystoreAPI
import KeystoreCommands

@main
enum Devicevault {
    private static let subcommands: [any Subcommand<Context>] = [
        InitCommand(), StatusCommand(), CheckInCommand(), PutCommand(), GetCommand(), ListCommand(), RemoveCommand(),
        AddFileCommand(), CatCommand(), OpenCommand(), ShellCommand(), FactorCommand(), ChangePasswordCommand(),
        RecoverCommand(), RekeyCommand(), ClaimCommand(), LogoutCommand(), GitCredentialCommand(),
        ImportPINRecordCommand(),
    ]

    private static let program: Program = Program(
        version: Release.version,
        root: Command(
            "devicevault", summary: "Keep records and documents that this device unlocks without a network",
            discussion: [
                "Each command unlocks for itself. An unlock opens what is already here: it signs nobody in, and makes no data fresh.",
                "A secret comes from its file, or else the terminal, or else pinentry.",
                "Exit status: 0 done, 1 failed, 2 usage, 3 refused, 4 not found, 5 the server or keystored cannot be reached.",
            ],
            options: [.folder, .pinentry, .passcodeFile, .json],
            examples: [
                Example("Make a vault of your own", "devicevault init --local"),
                Example("Keep a value", "devicevault put bank/main iban"),
                Example("Read it", "devicevault get bank/main iban"),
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
