import CommandKit
import DBus
import DesktopSetup
import KeystoreAPI
import KeystoreClient
import KeystoreCommands
import KeystoreJSON
import KeystorePOSIX
import RecoveryKits
import SecretService

struct SecretServiceCommand: Subcommand {
    private static let accessibility: Option = Option(
        "accessibility", value: "WHEN", kind: Option.accessibility.kind,
        summary: "When the items of a new collection can be read. The default is after-first-unlock")
    private static let noImport: Option = Option(
        "no-import", summary: "Leave behind whatever has not been imported yet")

    let declaration: Command = Command(
        "secret-service", summary: "Keep your apps' passwords, in place of gnome-keyring",
        discussion: [
            "Without a command, it serves \(Names.bus) on the session bus until it is interrupted. "
                + "It exits 1 if another program has that name.",
            "Any of your programs that reaches the bus can read every unlocked item.",
        ],
        options: [accessibility],
        examples: [Example("Move in from gnome-keyring", "keystorectl secret-service enable")],
        subcommands: [
            Command(
                "enable", summary: "Import, and take gnome-keyring's place from the next login",
                discussion: [
                    "It changes only files in your own folders, and only once all has been imported.",
                    "It needs a recovery code, and turns on the timer that keeps your recovery kit up to date.",
                ],
                options: [noImport, .passcodeFile], examples: [Example("Move in", "keystorectl secret-service enable")]),
            Command(
                "disable", summary: "Give gnome-keyring its place back from the next login",
                examples: [Example("Move out", "keystorectl secret-service disable")]),
            Command(
                "import", summary: "Copy the running provider's items into the keystore",
                discussion: ["The provider's own stay as they are. Of two equal items, the newer wins."],
                options: [.passcodeFile], examples: [Example("Copy what is new", "keystorectl secret-service import")]),
            Command(
                "export", summary: "Copy the keystore's items into the running provider",
                discussion: ["The keystore's own stay as they are. Of two equal items, the newer wins."],
                options: [.passcodeFile],
                examples: [Example("Take your items along", "keystorectl secret-service export")]),
        ], runsAlone: true)

    func run(_ context: Context) throws {
        let policy = Policy(accessibility: context.invocation.term(Self.accessibility))
        switch context.invocation.path.last {
        case "import":
            let outcome = try transfer(.import, with: otherProvider(), policy, context)
            if outcome.copied > 0 { CodeOutput.ensureCode(orWarn: false, context) }
            try report(outcome, [], context)
        case "export": try report(transfer(.export, with: otherProvider(), policy, context), [], context)
        case "enable": try enable(context)
        case "disable": try disable(context)
        default: try serve(policy, context)
        }
    }

    private func serve(_ policy: Policy, _ context: Context) throws {
        try ProcessHardening.apply()
        let signals = try Signals()
        let address = try sessionBus()
        let tell: @Sendable (String) -> Void = { Keystorectl.program.tell($0) }
        guard let provider = try Provider(onBusAt: address, daemon: Keystore.defaultSocket, policy: policy, log: tell)
        else {
            let owner = try? RunningProvider(onBusAt: address, starting: false)?.process.description
            throw Failure(
                "NameTaken", cause: "\(owner ?? "another program") has \(Names.bus)",
                nextStep: "Run 'keystorectl secret-service enable', and log in again.")
        }
        tell("serving \(Names.bus)")
        if context.invocation.has(Self.accessibility), let remark = remark(ifLoginLacks: policy) { tell(remark) }
        do {
            try provider.serve(until: signals.descriptor)
        } catch BusError.broken {
            tell("the session bus has ended")
        }
    }

    private func enable(_ context: Context) throws {
        let setup = try SecretServiceSetup(in: Home())
        let accessibility = context.invocation[Self.accessibility] ?? setup.value(of: Self.accessibility)
        let policy = Policy(accessibility: Accessibility.allCases.first { $0.rawValue.dashed == accessibility })
        // A provider whose daemon cannot serve would leave every app without its passwords.
        let keystore = try context.connect()
        _ = try keystore.listSecrets(limit: 1)
        // The provider that it replaces keeps its files in the home folder, where any backup saves them.
        _ = try keystore.kitHead()
        let provider = try context.invocation.has(Self.noImport) ? nil : providerToReplace(setup)
        let outcome = try provider.map { try transfer(.import, with: $0, policy, context) } ?? Transfer.Report()
        guard outcome.failures.isEmpty else {
            let advice =
                "Nothing was enabled. Unlock or remove those and run this again, or add --no-import to go without them."
            return try report(outcome, [advice], context)
        }
        let kit = try RecoverySetup.planKit(in: Home(), keystore, head: keystore.kitHead())
        for change in kit.changes { try change.make() }
        let options = accessibility.map { [Self.accessibility.spelling, $0] } ?? []
        try setup.enable(command: [Files.resolve("/proc/self/exe"), declaration.name] + options)
        var lines =
            [
                "From your next login, the keystore keeps your apps' passwords.",
                provider.map { "Until then they go to \($0.process). Log out now, or run this again before you do." }
                    ?? "Nothing was imported from another provider.",
            ] + kit.remarks
        if !options.isEmpty { lines += [remark(ifLoginLacks: policy)].compactMap(\.self) }
        try report(outcome, lines, context)
    }

    /// Nil if there is nothing to import. Passwords that cannot be reached now must not be left behind unnoticed.
    private func providerToReplace(_ setup: SecretServiceSetup) throws -> RunningProvider? {
        let provider = try RunningProvider(onBusAt: sessionBus(), starting: true)
        guard provider?.isKeystore ?? true else { return provider }
        guard !setup.isEnabled, let folder = setup.keyringFolder else { return nil }
        throw Failure(
            "NoProvider",
            cause: "gnome-keyring has passwords in \(folder), but does not serve them now, so nothing was enabled",
            nextStep: "\(provider == nil ? "Start it" : "Stop 'keystorectl secret-service'"), and run this again. "
                + "Or add --no-import to go without them.")
    }

    private func disable(_ context: Context) throws {
        let wasEnabled = try SecretServiceSetup(in: Home()).disable()
        let outcome =
            wasEnabled
            ? "From your next login, the earlier provider keeps your apps' passwords." : "It was not enabled."
        try context.report(
            JSON(["changed": wasEnabled]),
            rows: [[outcome], ["Log in again and, before you start an app, run 'keystorectl secret-service export'."]])
    }

    private func transfer(
        _ direction: Transfer.Direction, with provider: RunningProvider, _ policy: Policy, _ context: Context
    )
        throws -> Transfer.Report
    {
        let keystore = try context.connect()
        // This thread leaves the bus alone until the other is done with it.
        nonisolated(unsafe) let provider = provider
        return try OwnPrompts(keystore, context.invocation).answering {
            try ProgressLine.during("Copying", total: nil, amount: { "\($0) items" }) {
                try Transfer.run(direction, with: provider, keystore, policy: policy, progress: $0)
            }
        }
    }

    /// Exits 1 if anything was not copied.
    private func report(_ outcome: Transfer.Report, _ lines: [String], _ context: Context) throws {
        let counts =
            "Items copied and read back: \(outcome.copied). There already: \(outcome.present). "
            + "Left behind for a newer one: \(outcome.older)."
        try context.report(
            JSON([
                "copied": outcome.copied, "present": outcome.present, "older": outcome.older,
                "failed": outcome.failures,
                "remarks": outcome.remarks,
            ]),
            rows: (outcome.remarks + [counts] + (outcome.failures.isEmpty ? lines : [])).map { [$0] })
        guard !outcome.failures.isEmpty else { return }
        if !context.wantsJSON {
            for line in outcome.failures + (lines.isEmpty ? ["Unlock or remove those, and run this again."] : lines) {
                context.invocation.tell(line)
            }
        }
        ExitStatus.failed.exit()
    }

    /// An export to the keystore itself would put the portal's keys in every program's sight.
    private func otherProvider() throws -> RunningProvider {
        guard let provider = try RunningProvider(onBusAt: sessionBus(), starting: true), !provider.isKeystore
        else {
            throw Failure(
                "NoProvider", cause: "no other program has \(Names.bus)",
                nextStep: "Start the other provider. If the keystore has the name, first run "
                    + "'keystorectl secret-service disable' and log in again.")
        }
        return provider
    }

    private func sessionBus() throws(Failure) -> String {
        guard let address = Desktop().sessionBus else {
            throw Failure("NoBus", cause: "there is no session bus", nextStep: Self.useDesktop)
        }
        return address
    }

    private func remark(ifLoginLacks policy: Policy) -> String? {
        let keystore = try? Keystore.connect(socket: Keystore.defaultSocket, by: Clocks.monotonic + .seconds(1))
        guard let present = try? keystore?.describeSecret("desktop/login").policy.accessibility,
            present != policy.accessibility
        else { return nil }
        return
            "The collection 'login' was made \(present.rawValue.dashed), and stays so. Only new ones get --accessibility."
    }

    fileprivate static let useDesktop: String = "Run this on your desktop, or set DBUS_SESSION_BUS_ADDRESS."
}

extension BusError: Explained {
    package var failure: Failure {
        let isBus = if case .broken = self { true } else { false }
        return Failure(
            "BusError", cause: description,
            nextStep: isBus ? SecretServiceCommand.useDesktop : "Check that the provider works, and run this again.")
    }
}
