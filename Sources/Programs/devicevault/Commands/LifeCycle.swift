import ChildProcess
import CommandKit
import KeystoreCommands
import KeystoreJSON
import KeystorePOSIX
import OfflineVault

struct InitCommand: Subcommand {
    private static let local: Option = Option("local", summary: "A vault of your own, with no server and no window")
    private static let account: Option = Option(
        "account", value: "NAME", summary: "A cache that is leased through this devicebind account")
    private static let stateFolder: Option = Option(
        "state-dir", value: "DIR", kind: .folder,
        summary: "Where devicebind keeps accounts (default: ~/.local/state/devicebind)")
    private static let allowSoftware: Option = Option(
        "insecure-allow-software", summary: "Go on without a TPM, for development only")
    private static let timer: String = "devicevault-check-in.timer"

    let declaration: Command = Command(
        "init", summary: "Make a vault",
        discussion: [
            "A local vault's recovery key is printed on standard output, once.",
            "For a leased vault, first sign in with this device's key: 'devicebind login' or 'devicebind step-up'. Without --dir, this also enables \(timer), which keeps the lease fresh.",
        ],
        options: [local, account, stateFolder, allowSoftware, .newPasswordFile, .passwordFile],
        examples: [
            Example("A vault of your own", "devicevault init --local"),
            Example("One that a server can revoke", "devicevault init --account default"),
        ])

    func run(_ context: Context) throws {
        let invocation = context.invocation
        guard invocation.has(Self.local) != invocation.has(Self.account) else {
            throw UsageError("a vault is either local or leased", nextStep: "Give --local or --account NAME.")
        }
        guard !invocation.has(Self.local) || !invocation.has(Self.stateFolder) else {
            throw UsageError("a local vault has no use for --state-dir", nextStep: "Name its folder with --dir.")
        }
        let vault = try context.vault()
        let allowsSoftware = invocation.has(Self.allowSoftware)
        let name = invocation[Self.account]
        let status = try context.approving(if: name != nil) {
            guard let name else {
                return try vault.createLocal(
                    insecureAllowSoftware: allowsSoftware, password: { try context.onlyNewPassword(.password) },
                    keepRecoveryKey: context.reveal(recoveryKey:))
            }
            return try vault.enroll(
                with: Account(name, folder: invocation[Self.stateFolder]), insecureAllowSoftware: allowsSoftware,
                password: context.onlyNewPassword)
        }
        context.warn(about: status)
        if name != nil { try context.report() }
        let advice = name == nil ? nil : enableTimer(invocation)
        guard !context.wantsJSON else { return }
        invocation.tell("made a vault in \(vault.folder)")
        if let advice { invocation.tell(advice) }
    }

    /// Returns what is left for the user to do.
    private func enableTimer(_ invocation: Invocation) -> String? {
        guard !invocation.has(.folder),
            (try? Child.output(of: ["systemctl", "--user", "--quiet", "enable", "--now", Self.timer])) != nil
        else { return "nothing renews its lease yet. Have 'check-in --unattended' run hourly, as \(Self.timer) does." }
        guard Environment.value(of: "XDG_DATA_HOME") != nil else { return nil }
        return "\(Self.timer) finds it only if your XDG_DATA_HOME is set in ~/.config/environment.d too"
    }
}

struct LogoutCommand: Subcommand {
    private static let leftovers: Option = Option(
        "leftovers", summary: "Remove only the keys of a vault that is no longer in this folder")

    let declaration: Command = Command(
        "logout", summary: "Destroy the vault: first its keystore keys, then its files",
        discussion: [
            "Where the vault is gone, it removes the keys that were left over. Other vaults, the original of a copy, and devicebind's session stay."
        ],
        options: [.yes, leftovers], examples: [Example("Before you hand the device on", "devicevault logout")])

    func run(_ context: Context) throws {
        let vault = try context.vault()
        let status = try vault.status()
        guard status.state == .unenrolled || context.invocation.has(Self.leftovers) else {
            try context.invocation.confirm(
                "This destroys the vault in \(vault.folder)."
                    + (status.account == nil ? " It is local, and may hold the only copy of your data." : ""),
                byTyping: "destroy")
            try vault.logOut()
            for alias in status.keysOfOtherFolders {
                context.invocation.tell(
                    "a key that another folder owns is kept. If that is gone for good: keystorectl delete \(alias)")
            }
            return try context.report(rows: [["The vault is destroyed."]])
        }
        guard !status.leftoverKeys.isEmpty else {
            guard context.invocation.has(Self.leftovers) else { throw VaultError.notEnrolled }
            return try context.report(rows: [["No keys are left over."]])
        }
        try context.invocation.confirm(
            "This destroys the keys of a vault that was in \(vault.folder). If it is only moved or not mounted, its "
                + "password, PIN and fingerprint will never unlock it again.", byTyping: "destroy")
        try vault.removeLeftoverKeys()
        try context.report(rows: [["Leftover keys removed: \(status.leftoverKeys.count)."]])
    }
}

struct ClaimCommand: Subcommand {
    let declaration: Command = Command(
        "claim", summary: "Take over the keystore keys of the vault's other folders",
        discussion: [
            "A copy deletes none of its original's keys, and a vault that was restored to a new path, or moved to another disk, looks like a copy. This makes it the original, and destroys the vault's keys that it does not use."
        ],
        options: [.yes], examples: [Example("After a move to a new disk", "devicevault --dir /data/vault claim")])

    func run(_ context: Context) throws {
        let vault = try context.vault()
        guard try vault.status().state != .unenrolled else { throw VaultError.notEnrolled }
        try context.invocation.confirm(
            "This gives the folder \(vault.folder) all of its vault's keys. The original and other copies may lose their "
                + "password, PIN and fingerprint, now or at the next change.", byTyping: "claim")
        try context.approving(if: false) { try vault.claimKeys() }
        try context.report(rows: [["This folder owns the vault's keys."]])
    }
}

extension Context {
    /// For a command that takes no other password, so that either flag may name it.
    func onlyNewPassword(_ kind: PasswordKind) throws -> SecretBytes {
        try newSecret(kind.words, from: .newPasswordFile, or: .passwordFile)
    }
}
