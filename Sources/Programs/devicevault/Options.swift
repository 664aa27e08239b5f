import CommandKit
import KeystoreCommands
import OfflineVault

// The options and arguments that several commands share.

extension Option {
    static let folder: Option = Option(
        "dir", value: "DIR", kind: .folder, summary: "The vault's folder (default: ~/.local/share/devicevault)")
    static let pinentry: Option = Option(
        "pinentry", value: "PROGRAM", summary: "Ask for the vault's factors through this program, not the terminal")
    static let factor: Option = Option(
        "factor", value: "FACTOR", kind: .choice(Factor.allCases.map(\.rawValue)),
        summary: "What to unlock with, if not the password or the secret whose file is given")
    static let output: Option = Option(
        "output", short: "o", value: "FILE", kind: .output(inPlace: false),
        summary: "Write to this file instead of standard output")
    static let idleTimeout: Option = Option(
        "idle-timeout", value: "TIME", summary: "Lock after this long without use; a server's policy may lock sooner")
    static let allowDaemonCount: Option = Option(
        "allow-daemon-count", summary: "If the TPM has no room, let the daemon count wrong guesses; root can undo that")

    static let vaultPINFile: Option = secretFile("pin-file", "the PIN")
    static let recoveryCodeFile: Option = secretFile("recovery-code-file", "the recovery key")
    static let newPINFile: Option = secretFile("new-pin-file", "the new PIN")
    static let recordPINFile: Option = secretFile("record-pin-file", "the record's PIN")

    static let unlocking: [Option] = [.factor, .passwordFile, .vaultPINFile, .recoveryCodeFile]
    static let secretFiles: [Option] = [
        .passwordFile, .vaultPINFile, .recoveryCodeFile, .newPasswordFile, .newPINFile, .recordPINFile, .passcodeFile,
    ]
}

extension Argument {
    static let record: Argument = Argument("NAME", summary: "The record's name")
    static let field: Argument = Argument("FIELD", summary: "The field's name")
    static let document: Argument = Argument("NAME", summary: "The document's name")
}

extension Factor {
    /// The option that names a file with its secret.
    var file: Option? {
        switch self {
        case .password: .passwordFile
        case .pin: .vaultPINFile
        case .recoveryKey: .recoveryCodeFile
        default: nil
        }
    }
}
