import CommandKit
import DesktopSetup
import KeystoreAPI
import KeystoreClient
import KeystoreCommands
import KeystoreCryptography
import KeystoreJSON
import KeystorePOSIX
import KeystoreText
import RecoveryKits
import SSHWire

struct RecoveryCommand: Subcommand {
    private static let destination: Argument = Argument(
        "FILE", kind: .output(inPlace: false), isRequired: false,
        summary: "The kit, made with mode 0600; - is standard output")
    private static let kit: Argument = Argument(
        "KIT", kind: .file, isRequired: false, summary: "The kit; - is standard input")

    let declaration: Command = Command(
        "recovery", summary: "Let your secrets and recoverable keys outlive this machine",
        discussion: [
            "Each of them has a copy that only your recovery code opens. A kit is a file of those copies.",
            "The code and a kit together give all of them, past their gates. So keep the two apart.",
        ],
        examples: [Example("On a new machine, bring them back", "keystorectl recovery restore")],
        subcommands: [
            Command(
                "new-code", summary: "Make a recovery code, in place of any other",
                discussion: [
                    "It covers what you have made before, and also replaces a forgotten passcode.",
                    "The old code opens only older kits and backups. Keep it for as long as those.",
                ],
                options: [.passcodeFile, .codeOutput],
                examples: [
                    Example("Keep the code in a file", "keystorectl recovery new-code -o /media/usb/recovery-code")
                ]),
            Command(
                "export", summary: "Write your kit",
                discussion: [
                    "Without FILE, it writes $XDG_DATA_HOME/keystored/ID.kit, unless that is up to date. It works while locked."
                ],
                arguments: [destination],
                examples: [Example("Put a kit on a stick", "keystorectl recovery export /media/usb/laptop.kit")]),
            Command(
                "restore", summary: "Bring back what a kit holds, and list what was left behind",
                discussion: [
                    "Without KIT, it takes the latest that the code opens, from $XDG_DATA_HOME/keystored or from the stores "
                        + "that 'reset' set aside. To restore from a backup of the store, put that in the store's place "
                        + "and reset.",
                    "It overwrites nothing, and can be run again. It exits 1 if a record failed or the kit is not whole.",
                ],
                arguments: [kit], options: [.recoveryCodeFile, .dryRun],
                examples: [Example("Test the code that you wrote down", "keystorectl recovery restore --dry-run")]),
        ])

    func run(_ context: Context) throws {
        switch context.invocation.path.last {
        case "new-code": try CodeOutput(context).renew(in: context.connect(), context.invocation)
        case "export": try export(context)
        default: try restore(context)
        }
    }

    private func export(_ context: Context) throws {
        let keystore = try context.connect()
        let head = try keystore.kitHead()
        func report(_ path: String, isWritten: Bool) throws {
            try context.report(
                JSON(["path": path, "written": isWritten]),
                rows: [[isWritten ? "Wrote your kit to \(path)." : "Your kit in \(path) is up to date."]])
        }
        if let path = context.invocation[Self.destination] {
            let output = try Output(path: path, isSecret: true)
            try keystore.export(head) { try output.descriptor.write($0) }
            try output.finish()
            if output.descriptor.number != Descriptor.standardOutput.number { try report(path, isWritten: true) }
            return
        }
        let folder = try Home().kits
        let isStale = try !folder.isCurrent(head, in: keystore)
        if isStale, let kept = try folder.write(head, from: keystore) {
            context.invocation.tell("warning: the earlier kit may hold what this store lacks, so it is kept as \(kept)")
        }
        try report(folder.path(of: head), isWritten: isStale)
    }

    private func restore(_ context: Context) throws {
        let invocation = context.invocation
        let path = invocation[Self.kit]
        try invocation.checkStandardInput(secrets: [.recoveryCodeFile], data: [path ?? ""])
        let keystore = try context.connect()
        let restore =
            try path.map { try Restore(of: .input(path: $0), into: keystore) }
            ?? Restore(ofLatestIn: (try? Home())?.kits, into: keystore) {
                if !context.wantsJSON { invocation.tell($0) }
            }
        let outcome = try restore.run(invocation, asking: "Recovery code of the kit", isDryRun: invocation.has(.dryRun))
        var report = outcome.report
        report.next = nil
        try context.report(
            JSON.object(report.json.members + [JSON.Member("source", outcome.source.json)]),
            rows: outcome.lines(isDryRun: invocation.has(.dryRun)).map { [$0] })
        if !invocation.has(.dryRun), !report.restored.isEmpty { CodeOutput.ensureCode(orWarn: true, context) }
        try outcome.check()
    }
}

extension Restore {
    /// Asks for the code, and shows the progress. At a terminal it can be typed again, unless it was to open one named kit,
    /// which may come from a pipe.
    func run(_ invocation: Invocation, asking label: String, isDryRun: Bool) throws -> Outcome {
        let source = try SecretSource(.recoveryCodeFile, in: invocation, for: "the kit's recovery code")
        let amount: (Int) -> String = { "\($0) records" }
        var tries = if case .terminal = source, !isOfNamedKit { 3 } else { 1 }
        while true {
            tries -= 1
            let code = try source.read(label)
            do {
                return try ProgressLine.during("Restoring", total: nil, amount: amount) {
                    try run(code: code, isDryRun: isDryRun, progress: $0)
                }
            } catch KeystoreError.wrongRecoveryCode where tries > 0 {
                invocation.tell("that code opens none of the kits; check what you typed")
            } catch KeystoreError.passcodeNotSet {
                let error = KeystoreError.passcodeNotSet.wire
                throw Failure(
                    qualifiedName: error.name, parameters: error.parameters,
                    cause: "a passcode protected these records, and you have none, so nothing was restored",
                    nextStep: "Run 'keystorectl setup', or 'keystorectl passcode set' and then this again.",
                    status: .failed)
            }
        }
    }
}

extension Restore.Outcome {
    /// What came back is only counted. What needs the user's attention is named.
    func lines(isDryRun: Bool) -> [String] {
        func name(_ entry: RestoreReport.Entry) -> String {
            let owner = entry.owner.hasPrefix("uid:") && !entry.owner.contains("/") ? "" : " of \(entry.owner)"
            return entry.name.isEmpty ? "a record whose name is lost" : "the \(entry.kind) '\(entry.name)'\(owner)"
        }
        let behind = report.leftBehind.sorted { ($0.owner, $0.name) < ($1.owner, $1.name) }.flatMap { entry in
            let half = entry.publicKey.flatMap(PublicHalf.init(der:))
            return ["Left behind: \(name(entry))"] + (half.map { ["  " + $0.sshLine(comment: entry.name)] } ?? [])
        }
        return [
            "From \(source), as of \(Timestamp.format(head.changed)):",
            "\(isDryRun ? "Would restore" : "Restored"): \(report.restored.count). There already: \(report.present.count). "
                + "Failed: \(report.failed.count). Left behind: \(report.leftBehind.count).",
        ] + report.failed.map { "Failed: \(name($0)). \($0.reason ?? "")" } + behind
            + (report.leftBehind.contains { $0.publicKey != nil }
                ? [
                    "A key that is left behind is not in the kit. If its machine is gone, revoke it wherever it is trusted."
                ]
                : [])
    }

    func check() throws(Failure) {
        guard report.isComplete else {
            throw Failure(
                "KitIncomplete", cause: "\(source) was cut short or changed, so records may be missing",
                nextStep: "Run this again with a kit from another backup. What came back stays.")
        }
        guard report.failed.isEmpty else {
            throw Failure(
                "NotRestored", cause: "\(report.failed.count) of the kit's records failed",
                nextStep: "Mend the causes that are listed, and run this again.")
        }
    }
}
