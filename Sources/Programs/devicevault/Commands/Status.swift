import CommandKit
import KeystoreJSON
import KeystoreText
import OfflineVault

struct StatusCommand: Subcommand {
    let declaration: Command = Command(
        "status", summary: "Show the vault's state, its time left and its factors, without unlocking",
        examples: [Example("See how long it works offline", "devicevault status")])

    func run(_ context: Context) throws {
        let vault = try context.vault()
        try context.report(vault.status(), of: vault)
    }
}

struct CheckInCommand: Subcommand {
    private static let unattended: Option = Option(
        "unattended",
        summary: "For a timer: ask for no unlock, and do not fail if locked, offline or without a leased vault")

    let declaration: Command = Command(
        "check-in", summary: "Renew the offline window with the server",
        discussion: [
            "It needs no session, signs nobody in, and fetches no data. If the server has revoked this device, it destroys the vault.",
            "The user unit devicevault-check-in.timer runs it every hour.",
        ],
        options: [unattended],
        examples: [Example("Before a journey", "devicevault check-in")])

    func run(_ context: Context) throws {
        let vault = try context.vault()
        guard context.invocation.has(Self.unattended) else {
            return try context.report(context.approving(if: true) { try vault.checkIn() }, of: vault)
        }
        let obstacle = try context.approving(if: false) { try vault.checkInUnattended() }
        try context.report(
            JSON(["renewed": obstacle == nil, "reason": obstacle]),
            rows: obstacle.map { [["No lease is renewed for \(vault.folder): \($0)."]] } ?? [])
    }
}

extension Context {
    fileprivate func report(_ status: VaultStatus, of vault: Vault) throws {
        var rows = [["Folder", vault.folder], ["State", status.state.rawValue]]
        if status.state != .unenrolled {
            rows += [
                ["Kind", status.account.map { "leased through the account '\($0)'" } ?? "local"],
                ["Time left", status.leaseSecondsLeft.map(TimeSpan.format) ?? "no limit"],
                ["Last checked", status.lastChecked.map(Timestamp.format) ?? "never"],
                ["Last synchronised", status.lastSynchronised.map(Timestamp.format) ?? "never"],
            ]
        }
        rows += status.policyVersion.map { [["Policy version", "\($0)"]] } ?? []
        for factor in status.factors {
            let facts = [
                factor.factor == .password ? status.passwordKind.words : factor.factor.words,
                factor.securityLevel.map { "key in \($0.rawValue)" }, "enforced by \(factor.enforcedBy.rawValue)",
                factor.attemptsLeft.map { "attempts left: \($0)" },
            ]
            rows.append(["Factor", facts.compactMap(\.self).joined(separator: ", ")])
        }
        rows += status.leftoverKeys.map { ["Leftover key", $0] }
        rows += status.keysOfOtherFolders.map { ["Another folder's key", $0] }
        try report(status, rows: rows + Self.nextSteps(after: status).map { ["Next", $0] })
        if !wantsJSON { status.factors.forEach(warn(about:)) }
    }

    private static func nextSteps(after status: VaultStatus) -> [String] {
        let hasPassword = status.factors.contains { $0.factor == .password }
        let steps: [(applies: Bool, text: String)] = [
            (status.state == .unenrolled, "'devicevault init' makes a vault here."),
            (status.state == .stale && hasPassword, "Reconnect, and run 'devicevault check-in'."),
            (status.state != .unenrolled && !hasPassword, "No password works here. Run 'devicevault recover'."),
            (status.offersFingerprint, "Your prints have changed. Run 'devicevault factor add fingerprint'."),
            (!status.leftoverKeys.isEmpty, "If their vault is gone for good, run 'devicevault logout --leftovers'."),
            (
                !status.keysOfOtherFolders.isEmpty,
                "If no other folder of this vault is in use, run 'devicevault claim'."
            ),
        ]
        return steps.filter(\.applies).map(\.text)
    }
}
