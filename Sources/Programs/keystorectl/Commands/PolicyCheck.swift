import CommandKit
import Glibc
import KeystoreAPI
import KeystoreClient
import KeystoreJSON
import KeystorePOSIX
import KeystorePolicyFiles

struct PolicyCommand: Subcommand {
    private static let folder: Argument = Argument(
        "DIR", kind: .folder, isRequired: false, summary: "A folder to read instead of the system's")
    private static let examples: [Example] = [
        Example("Check the system's policy before a reload", "sudo keystorectl policy check"),
        Example("Check a draft", "keystorectl policy check ./drafts"),
    ]

    let declaration: Command = Command(
        "policy", summary: "Check the daemon's policy files", examples: examples,
        subcommands: [
            Command(
                "check", summary: "Find the faults in policy files, and show what they add up to",
                discussion: [
                    "Reads every *.conf in DIR, or else in \(Configuration.systemFolders.joined(separator: " and ")). "
                        + "Exits 1 on a fault. Nothing is changed.",
                    "It also asks the daemon whether an [App] section would hide keys. "
                        + "Only root can ask about all users.",
                ],
                arguments: [folder], examples: examples)
        ])

    func run(_ context: Context) throws {
        let policy: PolicyFolders
        do {
            policy = try PolicyFolders(context.invocation[Self.folder].map { [$0] } ?? Configuration.systemFolders)
        } catch {
            try Descriptor.standardError.write(context.wantsJSON ? json(of: error).line : text(of: error))
            ExitStatus.failed.exit()
        }
        let warnings = warnings(about: policy.configuration.apps, context)
        var sections: [String: [String: String]] = [:]
        var lines = policy.files.map { "# \($0)" }
        for (heading, settings) in policy.configuration.sections {
            sections[heading] = settings.reduce(into: [:]) { $0[$1.key] = $1.value }
            lines += ["[\(heading)]"] + settings.map { "\($0.key)=\($0.value)" } + [""]
        }
        lines += warnings.map { "Warning: \($0)" }
        lines.append(
            policy.files.isEmpty ? "There are no policy files, so the defaults apply." : "The policy is valid.")
        try context.report(
            JSON(["files": policy.files, "sections": sections, "warnings": warnings]), rows: lines.map { [$0] })
    }

    private func warnings(about apps: [AppRule], _ context: Context) -> [String] {
        // An app with an id has its own owner with or without a section.
        let rules = apps.filter { if case .appID = $0.match { false } else { true } }
        guard !rules.isEmpty else { return [] }
        let unchecked = "Not checked whether \(rules.map { "[App \($0.name)]" }.joined(separator: ", ")) hides"
        do {
            let keystore = try context.connect()
            let own = try keystore.status().owner
            let isRoot = own == "uid:0"
            // Every section asks about the same users.
            var answers: [String: Bool] = [:]
            let search = HiddenKeys(
                processes: try HiddenKeys.runningProcesses(), uids: [geteuid()] + Accounts.allUIDs()
            ) { owner in
                guard isRoot || owner == own || owner.hasPrefix(own + "/") else { return false }
                let hasKeys = try answers[owner] ?? !keystore.acting(for: owner).listKeys(limit: 1).keys.isEmpty
                answers[owner] = hasKeys
                return hasKeys
            }
            return try rules.compactMap(search.warning)
                + (isRoot ? [] : ["\(unchecked) other users' keys. Run this as root."])
        } catch {
            return ["\(unchecked) keys, because the daemon could not be asked. \(error)"]
        }
    }

    private func text(of error: PolicyError) -> String { error.faults.map { "\($0)\n" }.joined() }

    private func json(of error: PolicyError) -> JSON {
        let faults = error.faults.map {
            JSON(["file": $0.file, "line": $0.line, "reason": $0.cause, "nextStep": $0.suggestion])
        }
        return JSON(["error": "io.keystored.Command.InvalidPolicy", "parameters": JSON(["faults": faults])])
    }
}
