import CommandKit
import JSON
import KeystoreAPI
import KeystoreClient

// Both commands print their report, and then exit 1 if it shows a problem.

struct StatusCommand: Subcommand {
    let declaration: Command = Command(
        "status", summary: "Show the daemon's backend and what it protects against",
        discussion: ["Exits 1 when the daemon reports a problem."],
        examples: [Example("See whether keys can be kept in a TPM", "keystorectl status")])

    func run(_ context: Context) throws {
        let status: Status = try context.connect().status()
        try context.report(status, rows: rows(of: status))
        if status.problem != nil { ExitStatus.failed.exit() }
    }

    private func rows(of status: Status) -> [[String]] {
        var rows: [[String]] = [
            ["Version", status.version], ["Owner", status.owner], ["Backend", "\(status.backend)"],
        ]
        if let chip: Status.TPM = status.tpm {
            rows.append(["TPM", "\(chip.manufacturer), firmware \(chip.firmware)"])
        }
        let algorithms: [String] = status.algorithms.map { algorithm, levels in
            "\(algorithm) (\(levels.map(\.rawValue).joined(separator: ", ")))"
        }
        rows += labelled("Algorithms", algorithms.sorted())
        rows += labelled("Protection", protection(of: status.backend))
        return rows + [["Problem", status.problem ?? "none"]]
    }

    private func labelled(_ label: String, _ lines: [String]) -> [[String]] {
        lines.enumerated().map { [$0.offset == 0 ? label : "", $0.element] }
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
                "Root here can use every key, and can read software keys.",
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
        let checks: [Check] = Checkup.run(socket: Keystore.defaultSocket)
        let isHealthy: Bool = !checks.contains { $0.result == .fault }
        try context.report(JSON(["healthy": isHealthy, "checks": checks]), rows: checks.flatMap(rows))
        if !isHealthy { ExitStatus.failed.exit() }
    }

    private func rows(of check: Check) -> [[String]] {
        let finding: [String] = [check.result == .fault ? "FAULT" : check.result.rawValue, check.name, check.detail]
        return check.nextStep.map { [finding, ["", "", $0]] } ?? [finding]
    }
}
