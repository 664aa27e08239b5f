import CommandKit
import KeystoreAPI
import KeystoreClient
import KeystoreJSON
import KeystorePOSIX
import KeystoreText

// Both commands print their report, and then exit 1 if it shows a problem.

struct StatusCommand: Subcommand {
    let declaration: Command = Command(
        "status", summary: "Show the backend, what it protects against, and whether you are locked",
        discussion: ["Exits 1 when the daemon reports a problem."],
        examples: [Example("See whether keys can be kept in a TPM", "keystorectl status")])

    func run(_ context: Context) throws {
        let keystore = try context.connect()
        let status = try keystore.status()
        try context.report(status, rows: rows(of: status, in: keystore))
        if status.problem != nil { ExitStatus.failed.exit() }
    }

    private func rows(of status: Status, in keystore: Keystore) -> [[String]] {
        var rows = [
            ["Version", status.version], ["Owner", status.owner], ["Backend", "\(status.backend)"],
        ]
        if let chip = status.tpm {
            rows.append(["TPM", "\(chip.manufacturer), firmware \(chip.firmware)"])
            rows += chip.shortcomings.map { ["", $0] }
        }
        let algorithms = status.algorithms.map { algorithm, levels in
            "\(algorithm) (\(levels.map(\.rawValue).joined(separator: ", ")))"
        }
        rows += labelled("Algorithms", algorithms.sorted())
        rows += labelled("Protection", protection(of: status.backend))
        // A system service has no user, and a store with a problem may not know of its users.
        if status.problem == nil, !status.owner.hasPrefix("unit:") {
            do {
                rows += self.rows(of: try keystore.userState())
            } catch {
                rows.append(["State", "unknown: \(error)"])
            }
        }
        return rows + [["Problem", status.problem ?? "none"]]
    }

    private func rows(of user: UserState) -> [[String]] {
        let lock =
            !user.locked ? "unlocked" : user.unlockedSinceStart ? "locked" : "locked since the daemon started"
        return [["State", lock], ["Passcode", passcode(of: user)]] + labelled("Login", login(of: user))
    }

    private func login(of user: UserState) -> [String] {
        guard let following = user.followsLogin else { return [] }
        guard following != .active else { return ["the passcode follows your login password, through PAM"] }
        return [
            "\(following): a login password did not match the passcode",
            "'keystorectl passcode change --login-password' makes them the same again;",
            "if they are the same, 'keystorectl unlock' resumes",
        ]
    }

    private func passcode(of user: UserState) -> String {
        guard user.hasPasscode else { return "none; 'keystorectl passcode set' chooses one" }
        guard user.attemptsLeft != 0 else { return "blocked; 'keystorectl passcode recover' replaces it" }
        let parts = [
            "set", user.attemptsLeft.map { "attempts left: \($0)" },
            user.attemptsEnforcedBy.map { $0 == .tpm ? "counted by the TPM" : "counted by the \($0) only" },
            user.retrySeconds.map { "the next in \(TimeSpan.format($0))" },
        ]
        return parts.compactMap(\.self).joined(separator: ", ")
    }

    private func protection(of backend: BackendKind) -> [String] {
        switch backend {
        case .file:
            [
                "Keys are kept from other users and their processes.",
                "They are not protected from root, the daemon's own user,", "or anyone with a stolen disk or a backup.",
            ]
        case .tpm:
            [
                "A copy of the store is useless without this TPM, or a recovery code for what is recoverable.",
                "Root here can use ungated keys, and can read those that are software keys.",
                "'keystorectl show ALIAS' says what a key's gates add.",
            ]
        default: []
        }
    }
}

struct DoctorCommand: Subcommand {
    private static let chip: Option = Option("chip", summary: "Try everything on the TPM instead, for a bug report")

    let declaration: Command = Command(
        "doctor", summary: "Look for faults and say what to do about each",
        discussion: [
            "Checks the socket, its permissions, the TPM, the store, your keys, your recovery kit and your desktop. Exits 1 on a fault.",
            "With --chip, the daemon tries all that it would ask of the TPM, with keys that it does not keep. That takes "
                + "some chips minutes. The report says what works and how long it took, and names no machine.",
        ],
        options: [Self.chip, .owner],
        examples: [
            Example("Find out why commands fail", "keystorectl doctor"),
            Example("Describe your TPM in a bug report", "keystorectl doctor --chip"),
        ])

    func run(_ context: Context) throws {
        let checks =
            try context.invocation.has(Self.chip)
            ? examineChip(context)
            : Diagnosis.run(
                socket: Keystore.defaultSocket, seesDesktop: !context.invocation.has(.owner), connect: context.connect)
        let isHealthy = !checks.contains { $0.result == .fault }
        let isTimed = checks.contains { $0.milliseconds != nil }
        try context.report(
            JSON(["healthy": isHealthy, "checks": checks]), rows: checks.flatMap { rows(of: $0, isTimed: isTimed) })
        if !isHealthy { ExitStatus.failed.exit() }
    }

    private func examineChip(_ context: Context) throws -> [Check] {
        try context.invocation.refuse([.owner], "'doctor' without --chip")
        let keystore = try context.connect()
        let version = Check("daemon", .ok, "keystored \(try keystore.status().version)")
        if Descriptor.standardError.isTerminal { context.invocation.tell("trying the TPM, which can take minutes") }
        return try [version] + keystore.examineTPM()
    }

    private func rows(of check: Check, isTimed: Bool) -> [[String]] {
        let time = isTimed ? [check.milliseconds.map { "\($0) ms" } ?? ""] : []
        let finding = [check.result == .fault ? "FAULT" : check.result.rawValue, check.name] + time + [check.detail]
        return check.nextStep.map { [finding, ["", "", $0]] } ?? [finding]
    }
}
