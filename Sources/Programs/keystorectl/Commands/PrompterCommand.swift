import CommandKit
import KeystoreClient
import KeystoreCommands
import KeystorePOSIX

struct PrompterCommand: Subcommand {
    private static let pinentry: Option = Option(
        "pinentry", value: "PROGRAM", kind: .file, summary: "Ask through this pinentry program")
    private static let terminal: Option = Option("terminal", summary: "Ask on this terminal")

    let declaration: Command = Command(
        "prompter", summary: "Ask for your approval whenever a program needs it",
        discussion: [
            "Runs until it is interrupted, and reconnects when the daemon restarts.",
            "By default it asks through pinentry if there is a display or no terminal, and otherwise on the terminal.",
        ],
        options: [pinentry, terminal],
        examples: [Example("Ask in a desktop dialog", "keystorectl prompter --pinentry pinentry-gnome3")])

    func run(_ context: Context) throws {
        try forbidDumps()
        var prompter = Prompter(
            asking: try dialog(for: context.invocation), for: try context.connect(), context.invocation)
        try prompter.run()
    }

    private func dialog(for invocation: Invocation) throws(UsageError) -> any Dialog {
        if let name = invocation[Self.pinentry] {
            guard !invocation.has(Self.terminal) else {
                throw UsageError("--pinentry and --terminal exclude each other", nextStep: "Keep one.")
            }
            guard let pinentry = Pinentry(named: name) else {
                throw UsageError("there is no program '\(name)'", nextStep: "Install it, or correct --pinentry.")
            }
            return pinentry
        }
        let pinentry = invocation.has(Self.terminal) ? nil : Pinentry(named: "pinentry")
        let hasDisplay = ["WAYLAND_DISPLAY", "DISPLAY"].contains { Environment.value(of: $0) != nil }
        if let terminal = Terminal(), pinentry == nil || !hasDisplay { return terminal }
        guard let pinentry else {
            throw UsageError(
                "there is no terminal to ask on", nextStep: "Run it on one, or name a program with --pinentry.")
        }
        return pinentry
    }
}
