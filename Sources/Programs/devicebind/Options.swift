import CommandKit
import KeystoreCommands

// The options that several commands share.

extension Option {
    static let server: Option = Option("server", value: "URL", summary: "The server, such as https://login.example.org")
    static let account: Option = Option(
        "account", value: "NAME", default: "default", summary: "Which of this device's accounts to use")
    static let stateFolder: Option = Option(
        "state-dir", value: "DIR", kind: .folder,
        summary: "Where accounts are kept (default: ~/.local/state/devicebind)")
    /// It may be empty, which the kind `file` does not allow.
    static let caFile: Option = Option(
        "ca-file", value: "FILE", summary: "Trust only the authorities in this PEM file")
    static let pinnedKey: Option = Option(
        "pinned-key", value: "HASH", summary: "Also require this server key, given as sha256//BASE64")
    static let legacyFields: Option = Option("legacy-fields", summary: "Send the old field names, add and delete")

    static let invitationFile: Option = secretFile("invitation-file", "an invitation's code")
    static let newPINFile: Option = secretFile("new-pin-file", "the new PIN")
    static let secretFiles: [Option] = [
        .passwordFile, .newPasswordFile, .invitationFile, .pinFile, .newPINFile, .passcodeFile,
    ]
}
