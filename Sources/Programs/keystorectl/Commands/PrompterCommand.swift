import CommandKit
import KeystoreClient
import KeystoreCommands

struct PrompterCommand: Subcommand {
    private static let pinentry: Option = Option(
        "pinentry", value: "PROGRAM", kind: .file, summary: "Open dialogs with this pinentry program")
    private static let terminal: Option = Option("terminal", summary: "Ask on this terminal")
    private static let noNotifications: Option = Option(
        "no-notifications", summary: "Ask in dialogs, and never in a desktop notification")

    let declaration: Command = Command(
        "prompter", summary: "Ask for your approval whenever a program needs it",
        discussion: [
            "Runs until it is interrupted, and reconnects when the daemon restarts.",
            "If there is a display or no terminal, it asks for a click or a finger in a desktop notification, and for a "
                + "passcode through pinentry. Otherwise it asks on the terminal.",
        ],
        options: [pinentry, terminal, noNotifications],
        examples: [Example("Ask in a desktop dialog", "keystorectl prompter --pinentry pinentry-gnome3")])

    func run(_ context: Context) throws {
        try forbidDumps()
        let invocation = context.invocation
        let desktop = Desktop()
        // A login over SSH has the session bus too, but its user is not at the screen.
        let isOnDesktop = !invocation.has(Self.terminal) && (desktop.hasDisplay || Terminal() == nil)
        let bus = isOnDesktop && !invocation.has(Self.noNotifications) ? desktop.sessionBus : nil
        let dialog = try dialog(for: invocation, on: isOnDesktop ? desktop : nil, notifies: bus != nil)
        var prompter = Prompter(asking: dialog, notifyingOn: bus, for: try context.connect(), invocation)
        try prompter.run()
    }

    private func dialog(for invocation: Invocation, on desktop: Desktop?, notifies: Bool) throws(UsageError)
        -> any Dialog
    {
        if let name = invocation[Self.pinentry] {
            guard !invocation.has(Self.terminal) else {
                throw UsageError("--pinentry and --terminal exclude each other", nextStep: "Keep one.")
            }
            return try Pinentry(named: name)
        }
        if let pinentry = desktop.flatMap(Pinentry.init(usualOn:)) { return pinentry }
        if let terminal = Terminal() { return terminal }
        // Notifications work without it, and it may be installed before anything has to be typed.
        if notifies { return Pinentry(path: "/usr/bin/pinentry") }
        throw UsageError(
            "there is no terminal to ask on", nextStep: "Run it on one, or name a program with --pinentry.")
    }
}
