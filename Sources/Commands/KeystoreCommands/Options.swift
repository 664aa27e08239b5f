import CommandKit

// The options of every command that passes a key's gates.

extension Option {
    package static let passcodeFile: Option = secretFile("passcode-file", "the passcode")
    package static let newPasswordFile: Option = secretFile("new-password-file", "the new password")
    package static let pinFile: Option = secretFile("pin-file", "the key's PIN")
    package static let reason: Option = Option(
        "reason", value: "TEXT", summary: "Words to show if the user is asked to approve")

    package static func secretFile(_ name: String, _ secret: String) -> Option {
        Option(name, value: "FILE", kind: .file, summary: "Read \(secret) from this file; - is standard input")
    }
}
