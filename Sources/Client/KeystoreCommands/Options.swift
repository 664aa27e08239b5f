import CommandKit

// The options of every command that passes a key's gates.

extension Option {
    package static let passcodeFile: Option = Option(
        "passcode-file", value: "FILE", kind: .file, summary: "Read the passcode from this file; - is standard input")
    package static let pinFile: Option = Option(
        "pin-file", value: "FILE", kind: .file, summary: "Read the key's PIN from this file; - is standard input")
    package static let reason: Option = Option(
        "reason", value: "TEXT", summary: "Words to show if the user is asked to approve")
}
