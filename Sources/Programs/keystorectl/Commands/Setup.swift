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
import RecoveryKits
import SSHWire

struct SetupCommand: Subcommand {
    private enum Step: String, CaseIterable {
        case passcode, code, restore, restrict, files, prompter, agent, key, git, passkeys, kit

        var title: String {
            switch self {
            case .passcode: "A passcode, which encrypts your keys, and its recovery code"
            case .code: "A recovery code, without which nothing outlives this machine"
            case .restore: "Your keys and secrets from an earlier machine"
            case .restrict: "Older keys that your passcode does not protect"
            case .files: "A key for files, which outlives this machine"
            case .kit: "A recovery kit in your home folder"
            case .prompter: "The prompter, which asks you when a program wants a key"
            case .agent: "The SSH agent"
            case .key: "A key for SSH logins"
            case .git: "Signed git commits"
            case .passkeys: "Passkeys, to log in to sites"
            }
        }
    }

    private enum Outcome: String {
        case unchanged, changed, planned, declined, failed
    }

    private static let skip: Option = Option(
        "skip", value: "STEPS", kind: .choices(Step.allCases.map(\.rawValue)), summary: "Leave these steps out")
    private static let passcodeOptions: [Option] = [.newPasscodeFile, .loginPassword, .requireTPMGuard]

    let declaration: Command = Command(
        "setup", summary: "Set up a passcode, recovery, prompts, SSH, git signing and passkeys for you",
        discussion: [
            "Shows each step's changes, and asks before it makes them. It only adds to your files, and leaves alone what "
                + "you have configured yourself. Run it again at any time: it does only what is missing."
        ],
        options: [.yes, .dryRun, skip, .passcodeFile] + passcodeOptions + [.codeOutput, .recoveryCodeFile],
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
        try invocation.refuse(
            [.codeOutput], unless: steps.contains(.passcode) || steps.contains(.code), "the step 'passcode' or 'code'")
        try invocation.refuse([.recoveryCodeFile], unless: steps.contains(.restore), "the step 'restore'")
        try invocation.checkStandardInput(secrets: [.passcodeFile, .newPasscodeFile, .recoveryCodeFile])
        guard geteuid() != 0 || Environment.value(of: "SUDO_USER") == nil else {
            throw UsageError("with sudo this would set up root, and not you", nextStep: "Run it without sudo.")
        }
        guard invocation.has(.yes) || invocation.has(.dryRun) || Terminal() != nil else {
            throw UsageError(
                "there is no terminal to ask on", nextStep: "See the changes with --dry-run, then add --yes.")
        }
        let home = try Home()
        let keystore = try context.connect()
        // Only a user has anything to set up.
        _ = try keystore.userState()
        var outcomes: [(Step, Outcome)] = []
        for step in steps {
            try show(["", step.title], context)
            do {
                let plan = try plan(step, after: outcomes, in: home, keystore, context)
                outcomes.append((step, try carryOut(plan, context)))
            } catch {
                // A mistyped passcode should not leave the user with keys that no passcode protects.
                if step == .passcode { throw error }
                invocation.tell(Failure(error, otherwise: Failure.seeDoctor).line)
                outcomes.append((step, .failed))
            }
        }
        try finish(outcomes, keystore, context)
    }

    private func plan(
        _ step: Step, after outcomes: [(Step, Outcome)], in home: Home, _ keystore: Keystore, _ context: Context
    ) throws -> Plan {
        let state = try keystore.recoveryState()
        let hasCode = state.head != nil || outcomes.contains { [.passcode, .code].contains($0) && $1 == .planned }
        return switch step {
        case .passcode: try keystore.userState().hasPasscode ? Plan(remarks: ["You have one."]) : planPasscode(context)
        case .code:
            hasCode
                ? Plan(remarks: [state.head == nil ? "It comes with the passcode." : "You have one."])
                : try planCode(keystore, context)
        case .restore: try planRestore(changedAt: Restore.pending(in: home.kits, state), in: home, keystore, context)
        case .restrict: try OldKeySetup.plan(in: keystore, apps: state.apps, context.invocation)
        case .files:
            try RecoverySetup.planFileKey(
                in: keystore, state,
                isRestorePending: outcomes.contains { $0 == .restore && $1 != .declined }
                    && Restore.pending(in: home.kits, state) != nil)
        case .kit:
            hasCode
                ? try RecoverySetup.planKit(in: home, keystore, head: state.head)
                : Plan(remarks: ["There can be none without a recovery code."])
        case .prompter: try PrompterSetup.plan(in: home)
        case .agent: try AgentSetup.plan(in: home, program: Files.resolve("/proc/self/exe"))
        case .key: try LoginKeySetup.plan(in: keystore)
        case .git: try GitSetup.plan(in: home, keystore, program: Files.resolve("/proc/self/exe"))
        case .passkeys:
            try PasskeySetup.plan(
                hasPasscode: keystore.userState().hasPasscode || outcomes.contains { $0 == (.passcode, .planned) })
        }
    }

    private func planPasscode(_ context: Context) throws -> Plan {
        try checkCodeHasPlace(context)
        let set = Change(["Set a passcode, and give you its recovery code once. Keep that code away from this machine."]
        ) {
            try PasscodeCommand().run("set", context, isCodeTypedBack: !context.invocation.has(.yes))
        }
        let remarks =
            context.invocation.has(.loginPassword)
            ? [
                "Type your login password. With keystored's PAM module, logging in then unlocks your keys.",
                "A thief can search that password's hash without limit, unless your disk is encrypted.",
            ]
            : [
                "Choose one that is not your login password, whose hash a thief can search without limit.",
                "You will be asked for it after each login and screen lock. With --login-password, logging in does that.",
            ]
        return Plan(changes: [set], remarks: remarks)
    }

    private func planCode(_ keystore: Keystore, _ context: Context) throws -> Plan {
        try checkCodeHasPlace(context)
        let lines = ["Give you a recovery code once, in place of any other. Keep it away from this machine."]
        let change = Change(lines) {
            try CodeOutput(context, isTypedBack: !context.invocation.has(.yes)).renew(in: keystore, context.invocation)
        }
        return Plan(changes: [change])
    }

    private func checkCodeHasPlace(_ context: Context) throws(UsageError) {
        guard !context.wantsJSON || context.invocation.has(.codeOutput) || context.invocation.has(.dryRun) else {
            throw UsageError("with --json the recovery code needs a file", nextStep: "Add -o FILE.")
        }
    }

    private func planRestore(changedAt time: Int?, in home: Home, _ keystore: Keystore, _ context: Context) -> Plan {
        let invocation = context.invocation
        guard let time else {
            return Plan(remarks: ["None are waiting. 'keystorectl recovery restore KIT' takes a kit from elsewhere."])
        }
        let found =
            "There is an earlier store or its kit\(time == 0 ? ", which may be yours" : ", from \(Timestamp.format(time))")."
        guard !invocation.has(.yes) || invocation.has(.recoveryCodeFile) else {
            return Plan(remarks: [found, "Run 'keystorectl recovery restore' before you start an app."])
        }
        let change = Change([found, "Restore it, with the recovery code that you had there. Nothing is overwritten."]) {
            let outcome = try Restore(
                ofLatestIn: home.kits, excluding: keystore.recoveryState().head, into: keystore, tell: invocation.tell
            )
            .run(invocation, asking: "Old recovery code, of the earlier store", isDryRun: false)
            try show(outcome.lines(isDryRun: false).map { "  " + $0 }, context)
            try outcome.check()
        }
        return Plan(changes: [change])
    }

    private func carryOut(_ plan: Plan, _ context: Context) throws -> Outcome {
        let lines = plan.changes.flatMap(\.lines) + plan.remarks
        try show((lines.isEmpty ? ["Nothing to change."] : lines).map { "  " + $0 }, context)
        guard !plan.changes.isEmpty else { return .unchanged }
        guard !context.invocation.has(.dryRun) else { return .planned }
        guard try context.invocation.has(.yes) || Terminal()?.answer("  Go ahead?") == true else { return .declined }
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
