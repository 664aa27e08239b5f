import CommandKit
import KeystoreCommands
import KeystoreJSON
import KeystorePOSIX
import KeystoreText
import OfflineVault

/// What a command works with: its command line, its vault and its output.
struct Context: Sendable {
    let invocation: Invocation

    var wantsJSON: Bool { invocation.has(.json) }

    func vault() throws -> Vault {
        let vault = try namedVault()
        for destination in invocation.destinations { try destination.keepOut(of: vault.folder, holding: "the vault") }
        return vault
    }

    private func namedVault() throws -> Vault {
        // Every unlock comes this way first.
        do {
            try PrivateFile.removeLeftovers()
        } catch {
            invocation.tell("WARNING: a document that was opened earlier may be left in the clear: \(error)")
        }
        var vault = try Vault(folder: folder())
        vault.allowsDaemonCount = invocation.has(.allowDaemonCount)
        return vault
    }

    private func folder() throws(UsageError) -> String {
        if let folder = invocation[.folder] { return folder }
        if let data = Environment.folder("XDG_DATA_HOME") { return "\(data)/devicevault" }
        guard let home = Environment.value(of: "HOME") else {
            throw UsageError("neither XDG_DATA_HOME nor HOME is set", nextStep: "Add --dir DIR.")
        }
        return "\(home)/.local/share/devicevault"
    }

    /// The one that `--factor` or a secret's file names. Files of the factors in `ignored` serve another purpose.
    func chosenFactor(ignoringFilesOf ignored: [Factor] = []) throws(UsageError) -> Factor? {
        let named = Factor.allCases.filter {
            invocation[.factor] == $0.rawValue || (!ignored.contains($0) && $0.file.map(invocation.has) == true)
        }
        guard named.count < 2 else {
            throw UsageError(
                "this names both the \(named[0].words) and the \(named[1].words)", nextStep: "Give one factor.")
        }
        return named.first
    }

    func unlock() throws -> UnlockedVault {
        let vault = try vault()
        let factor = try chosenFactor() ?? .password
        let idle: Duration? = try invocation.value(.idleTimeout, expected: "a time such as 90s or 5m") {
            TimeSpan.parse($0).flatMap { $0 > 0 ? .seconds($0) : nil }
        }
        let given: Monitor<SecretBytes?> = Monitor(nil)
        let unlocked = try approving(if: factor == .fingerprint) {
            try vault.unlock(with: factor, idleTimeout: idle) {
                let secret = try secret(of: factor, for: vault)
                given.change { $0 = secret }
                return secret
            }
        }
        let isAtTerminal = !invocation.has(.passwordFile) && !invocation.has(.pinentry) && !wantsJSON
        if factor == .password { offerFingerprint(for: vault, password: isAtTerminal ? given.read { $0 } : nil) }
        return unlocked
    }

    /// After an unlock by password, if changed prints have ended the fingerprint. With the `password` and a terminal it
    /// asks, and otherwise it names the command. However that ends, the command goes on.
    func offerFingerprint(for vault: Vault, password: SecretBytes?) {
        guard (try? vault.status())?.offersFingerprint == true else { return }
        let later = "To unlock by finger again: devicevault factor add fingerprint"
        guard let password, let terminal = Terminal(), terminal.isInForeground else {
            return invocation.tell("your prints have changed. \(later)")
        }
        do {
            let offer =
                "Your prints have changed, so no finger opens the vault. If every enrolled finger is yours, you can add "
                + "the fingerprint again."
            guard try terminal.confirm(offer, byTyping: "add") else {
                try vault.remove(.fingerprint)
                return invocation.tell("the fingerprint is not added. \(later)")
            }
            warn(about: try approving(if: true) { try vault.addFingerprint { password } })
            invocation.tell("the fingerprint is added")
        } catch {
            invocation.tell(Failure(error, otherwise: later).line)
        }
    }

    /// Runs `work`, and answers the keystore's prompts if it may open any.
    func approving<Value: Sendable>(if mayPrompt: Bool, _ work: @escaping @Sendable () throws -> Value) throws -> Value
    {
        guard mayPrompt || invocation.has(.passcodeFile) else { return try work() }
        return try OwnPrompts(Keystore.connect(), invocation).answering(work)
    }

    /// Refuses secrets on standard input, if the command's data comes that way.
    func input(_ path: String = "-") throws -> Descriptor {
        try invocation.checkStandardInput(secrets: Option.secretFiles, data: [path])
        return try .input(path: path)
    }

    /// Prints a command's result in the form that was asked for.
    func report(_ value: some JSONEncodable = JSON([:]), rows: [[String]] = []) throws(SystemError) {
        try Descriptor.standardOutput.write(wantsJSON ? value.line : Table.text(rows))
    }

    /// Reports a new factor, and what is weak about it.
    func report(new status: FactorStatus, _ news: String) throws(SystemError) {
        warn(about: status)
        try report(status, rows: [[news]])
    }

    /// After a change of factors, says if it did not reach the vault's other folders.
    func tellOfOtherFolders(_ vault: Vault) {
        guard (try? vault.status().keysOfOtherFolders.isEmpty) == false else { return }
        invocation.tell(
            "another folder owns keys of this vault, and they still open it there. If this folder is the only one in "
                + "use, run 'devicevault claim'.")
    }

    func warn(about status: FactorStatus) {
        if status.securityLevel == .software {
            invocation.tell(
                "WARNING: the key of the \(status.factor.words) is in software (--insecure-allow-software), which is "
                    + "for development. With a copy of the disk, anyone can guess without limit.")
        }
        if status.attemptsLeft != nil, status.enforcedBy == .daemon {
            invocation.tell(
                "WARNING: only the daemon counts wrong guesses at the \(status.factor.words), not a TPM, so root can "
                    + "undo the count.")
        }
    }

    /// Prints it alone on a line. It never becomes a `String`.
    func reveal(recoveryKey key: SecretBytes) throws(SystemError) {
        invocation.tell("write down this recovery key. It is shown once, and opens a copy of the vault on any machine.")
        let text = wantsJSON ? JSON(["recoveryKey": SecretText(utf8: key)]).serialized() : key
        try Descriptor.standardOutput.write(SecretBytes(joining: text, Array("\n".utf8)))
    }
}
