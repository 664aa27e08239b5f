import CommandKit
import KeystoreCommands
import KeystoreJSON
import OfflineVault

struct FactorCommand: Subcommand {
    private static let kind: Argument = Argument("FACTOR", kind: .choice(["pin", "fingerprint"]), summary: "Which one")

    let declaration: Command = Command(
        "factor", summary: "Add or remove a PIN or a fingerprint",
        examples: [Example("Unlock with fewer keystrokes", "devicevault factor add pin")],
        subcommands: [
            Command(
                "add", summary: "Add a factor, or replace it",
                discussion: [
                    "It takes the password. A PIN has 6 to 100 digits, and is no repeat, run, date or well-known value. A fingerprint needs a keystore passcode, and one match."
                ],
                arguments: [kind], options: [.passwordFile, .newPINFile, .vaultPINFile, .allowDaemonCount],
                examples: [Example("Unlock by finger", "devicevault factor add fingerprint")]),
            Command(
                "remove", summary: "Remove a factor, and destroy its key", arguments: [kind], options: [.yes],
                examples: [Example("Give up the PIN", "devicevault factor remove pin")]),
        ])

    func run(_ context: Context) throws {
        let vault = try context.vault()
        let factor: Factor = context.invocation[Self.kind] == Factor.pin.rawValue ? .pin : .fingerprint
        guard context.invocation.path.last == "add" else {
            try context.invocation.confirmOnTerminal("This removes the vault's \(factor.words).", byTyping: "remove")
            try context.approving(if: false) { try vault.remove(factor) }
            context.tellOfOtherFolders(vault)
            return try context.report(rows: [["The \(factor.words) is removed."]])
        }
        try context.invocation.refuse([.newPINFile, .vaultPINFile, .allowDaemonCount], unless: factor == .pin, "a PIN")
        let status = try context.approving(if: factor == .fingerprint) {
            let password = { try context.secret(of: .password, for: vault) }
            guard factor == .pin else { return try vault.addFingerprint(password: password) }
            return try vault.addPIN(
                password: password, pin: { try context.newSecret("PIN", from: .newPINFile, or: .vaultPINFile) })
        }
        context.tellOfOtherFolders(vault)
        try context.report(new: status, "The \(factor.words) is added. Unlock with --factor \(factor.rawValue).")
    }
}

struct ChangePasswordCommand: Subcommand {
    let declaration: Command = Command(
        "change-password", summary: "Change the vault's password",
        discussion: ["Only the vault's: the password with which you sign in to a server stays as it is."],
        options: [.passwordFile, .newPasswordFile, .allowDaemonCount],
        examples: [Example("Type both", "devicevault change-password")])

    func run(_ context: Context) throws {
        let vault = try context.vault()
        let name = try vault.status().passwordKind.words
        let status = try context.approving(if: false) {
            try vault.changePassword(
                old: { try context.secret(of: .password, for: vault) },
                new: { try context.newSecret(name, from: .newPasswordFile) })
        }
        context.tellOfOtherFolders(vault)
        try context.report(new: status, "The \(name) is changed.")
    }
}

struct RecoverCommand: Subcommand {
    private static let startAgain: Option = Option(
        "start-again", summary: "Replace a leased vault with an empty one, even if a factor is left")

    let declaration: Command = Command(
        "recover", summary: "Set a new password without the old one",
        discussion: [
            "A local vault takes its recovery key, on any machine.",
            "For a leased vault, first run 'devicebind signin', with the account's password, and 'devicebind step-up'. For five minutes it then takes its PIN or fingerprint. If it has neither, it is replaced with an empty one, after a confirmation.",
        ],
        options: Option.unlocking + [.newPasswordFile, startAgain, .allowDaemonCount, .yes],
        examples: [Example("Open a copy on a new machine", "devicevault --dir /media/backup/vault recover")])

    func run(_ context: Context) throws {
        let vault = try context.vault()
        let before = try vault.status()
        guard before.state != .unenrolled else { throw VaultError.notEnrolled }
        let chosen = try context.chosenFactor(ignoringFilesOf: [.password])
        let startsAgain = context.invocation.has(Self.startAgain)
        guard chosen != .password, chosen == nil || !startsAgain else {
            throw UsageError(
                startsAgain ? "--start-again takes no factor" : "this is for when the password is lost",
                nextStep: "See 'devicevault recover --help'.")
        }
        guard before.account != nil || !startsAgain else { throw VaultError.notLeased }
        let usual =
            before.account == nil ? .recoveryKey : before.factors.map(\.factor).first { $0 != .password }
        guard !startsAgain, let factor = chosen ?? usual else {
            try context.invocation.confirm(
                "This replaces the vault in \(vault.folder) with an empty one. What it holds now is lost.",
                byTyping: "empty")
            let status = try context.approving(if: true) {
                try vault.startAgain(password: context.onlyNewPassword)
            }
            context.tellOfOtherFolders(vault)
            return try context.report(new: status, "The vault is new and empty.")
        }
        let status = try context.approving(if: before.account != nil) {
            try vault.recover(
                with: factor, secret: { try context.secret(of: factor, for: vault) },
                newPassword: { try context.onlyNewPassword(before.passwordKind) })
        }
        context.tellOfOtherFolders(vault)
        try context.report(new: status, "The vault has a new \(before.passwordKind.words).")
    }
}

struct RekeyCommand: Subcommand {
    let declaration: Command = Command(
        "rekey", summary: "Replace the vault's data key",
        discussion: [
            "It removes the PIN and the fingerprint. A local vault's new recovery key is printed on standard output; keep the old one until this has succeeded."
        ],
        options: [.passwordFile, .allowDaemonCount],
        examples: [Example("After a recovery key was seen", "devicevault rekey")])

    func run(_ context: Context) throws {
        let vault = try context.vault()
        let before = try vault.status()
        let status = try context.approving(if: false) {
            try vault.rekey(
                password: { try context.secret(of: .password, for: vault) },
                keepRecoveryKey: context.reveal(recoveryKey:))
        }
        context.warn(about: status)
        context.tellOfOtherFolders(vault)
        guard !context.wantsJSON else { return before.account == nil ? () : try context.report() }
        context.invocation.tell("the data key is replaced")
        for factor in before.factors.map(\.factor) where factor == .pin || factor == .fingerprint {
            context.invocation.tell("to have the \(factor.words) back: devicevault factor add \(factor.rawValue)")
        }
    }
}
