import CommandKit
import KeystoreAPI
import KeystoreClient
import KeystoreJSON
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
                "A copy of the store is useless without this TPM.",
                "Root here can use ungated keys, and can read those that are software keys.",
                "'keystorectl show ALIAS' says what a key's gates add.",
            ]
        default: []
        }
    }
}

struct DoctorCommand: Subcommand {
    let declaration: Command = Command(
        "doctor", summary: "Look for faults and say what to do about each",
        discussion: ["Checks the socket, its permissions, the TPM, the store and your keys. Exits 1 on a fault."],
        examples: [Example("Find out why commands fail", "keystorectl doctor")])

    func run(_ context: Context) throws {
        let checks = Diagnosis.run(socket: Keystore.defaultSocket)
        let isHealthy = !checks.contains { $0.result == .fault }
        try context.report(JSON(["healthy": isHealthy, "checks": checks]), rows: checks.flatMap(rows))
        if !isHealthy { ExitStatus.failed.exit() }
    }

    private func rows(of check: Check) -> [[String]] {
        let finding = [check.result == .fault ? "FAULT" : check.result.rawValue, check.name, check.detail]
        return check.nextStep.map { [finding, ["", "", $0]] } ?? [finding]
    }
}
