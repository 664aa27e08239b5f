import CommandKit
import DesktopSetup
import Glibc
import KeystoreAPI
import KeystoreClient
import KeystoreCommands
import KeystoreCryptography
import KeystoreJSON
import KeystorePOSIX
import KeystoreText
import SSHWire

struct SetupCommand: Subcommand {
    private enum Step: String, CaseIterable {
        case passcode, prompter, agent, key, git

        var title: String {
            switch self {
            case .passcode: "A passcode, which encrypts your keys, and its recovery code"
            case .prompter: "The prompter, which asks you when a program wants a key"
            case .agent: "The SSH agent"
            case .key: "A key for SSH logins"
            case .git: "Signed git commits"
            }
        }
    }

    private enum Outcome: String {
        case unchanged, changed, planned, declined, failed
    }

    private static let dryRun: Option = Option("dry-run", summary: "Show the changes, and make none")
    private static let skip: Option = Option(
        "skip", value: "STEPS", kind: .choices(Step.allCases.map(\.rawValue)), summary: "Leave these steps out")
    private static let passcodeOptions: [Option] = [
        .passcodeFile, .newPasscodeFile, .loginPassword, .requireTPMGuard, .codeOutput,
    ]

    let declaration: Command = Command(
        "setup", summary: "Set up a passcode, prompts, SSH and git signing for you",
        discussion: [
            "Shows each step's changes, and asks before it makes them. It only adds to your files, and leaves alone what "
                + "you have configured yourself. Run it again at any time: it does only what is missing."
        ],
        options: [.yes, dryRun, skip] + passcodeOptions,
        examples: [
            Example("Get started", "keystorectl setup"),
            Example("Have logging in unlock your keys", "keystorectl setup --login-password"),
            Example("Ask nothing", "keystorectl setup --yes --skip git --new-passcode-file passcode -o recovery-code"),
        ])

    func run(_ context: Context) throws {
        let invocation = context.invocation
        let skipped = invocation[Self.skip]?.commaSeparatedItems ?? []
        let steps = Step.allCases.filter { !skipped.contains($0.rawValue) }
        try invocation.refuse(Self.passcodeOptions, unless: steps.contains(.passcode), "the step 'passcode'")
        guard geteuid() != 0 || Environment.value(of: "SUDO_USER") == nil else {
            throw UsageError("with sudo this would set up root, and not you", nextStep: "Run it without sudo.")
        }
        guard invocation.has(.yes) || invocation.has(Self.dryRun) || Terminal() != nil else {
            throw UsageError(
                "there is no terminal to ask on", nextStep: "See the changes with --dry-run, then add --yes.")
        }
        let home = try Home()
        let keystore = try context.connect()
        let hasPasscode = try keystore.userState().hasPasscode
        var outcomes: [(Step, Outcome)] = []
        for step in steps {
            try show(["", step.title], context)
            do {
                outcomes.append((step, try carryOut(plan(step, in: home, keystore, hasPasscode, context), context)))
            } catch {
                // A mistyped passcode should not leave the user with keys that no passcode protects.
                if step == .passcode { throw error }
                invocation.tell(Failure(error, otherwise: Failure.seeDoctor).line)
                outcomes.append((step, .failed))
            }
        }
        try finish(outcomes, keystore, context)
    }

    private func plan(_ step: Step, in home: Home, _ keystore: Keystore, _ hasPasscode: Bool, _ context: Context) throws
        -> Plan
    {
        switch step {
        case .passcode: hasPasscode ? Plan(remarks: ["You have one."]) : try planPasscode(context)
        case .prompter: try PrompterSetup.plan(in: home)
        case .agent: try AgentSetup.plan(in: home, program: Files.resolve("/proc/self/exe"))
        case .key: try LoginKeySetup.plan(in: keystore)
        case .git: try GitSetup.plan(in: home, keystore, program: Files.resolve("/proc/self/exe"))
        }
    }

    private func planPasscode(_ context: Context) throws -> Plan {
        guard !context.wantsJSON || context.invocation.has(.codeOutput) || context.invocation.has(Self.dryRun) else {
            throw UsageError("with --json the recovery code needs a file", nextStep: "Add -o FILE.")
        }
        let set = Change(["Set a passcode, and give you its recovery code once. Keep that code away from this machine."]
        ) {
            try PasscodeCommand().run("set", context)
        }
        let when =
            context.invocation.has(.loginPassword)
            ? "Type your login password. With keystored's PAM module, logging in then unlocks your keys."
            : "You will be asked for it after each login and screen lock. With --login-password, logging in does that."
        return Plan(changes: [set], remarks: [when])
    }

    private func carryOut(_ plan: Plan, _ context: Context) throws -> Outcome {
        let lines = plan.changes.flatMap(\.lines) + plan.remarks
        try show((lines.isEmpty ? ["Nothing to change."] : lines).map { "  " + $0 }, context)
        guard !plan.changes.isEmpty else { return .unchanged }
        guard !context.invocation.has(Self.dryRun) else { return .planned }
        guard try context.invocation.has(.yes) || Terminal()?.agrees("  Go ahead?") == true else { return .declined }
        for change in plan.changes { try change.make() }
        return .changed
    }

    private func finish(_ outcomes: [(Step, Outcome)], _ keystore: Keystore, _ context: Context) throws {
        let uses = [
            (
                LoginKeySetup.alias,
                "To log in, add this line to ~/.ssh/authorized_keys on a server, or to your git host:"
            ),
            (GitSetup.alias, "For your git host to verify your commits, add this line there as a signing key:"),
        ]
        for (alias, use) in uses {
            guard let half = try? PublicHalf(of: keystore.key(alias)) else { continue }
            try show(["", use, half.sshLine(comment: alias)], context)
        }
        if context.wantsJSON {
            let steps = outcomes.map { JSON(["name": $0.rawValue, "outcome": $1.rawValue]) }
            try Descriptor.standardOutput.write(JSON(["steps": steps]).line)
        }
        let failed = outcomes.filter { $1 == .failed }.map(\.0.rawValue)
        guard !failed.isEmpty else { return }
        throw Failure(
            cause: "these steps failed: \(failed.joined(separator: ", "))",
            nextStep: "Mend the causes above, and run it again.")
    }

    /// With `--json`, standard output holds only the result.
    private func show(_ lines: [String], _ context: Context) throws(SystemError) {
        try (context.wantsJSON ? Descriptor.standardError : .standardOutput).write(
            lines.map { $0.printable + "\n" }.joined())
    }
}
