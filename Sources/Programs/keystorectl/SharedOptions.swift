import CommandKit
import KeystoreAPI
import KeystoreText

// The words that several commands share.

extension Option {
    static let owner: Option = Option(
        "owner", value: "OWNER", summary: "Act on another owner's keys or secrets, such as uid:1000")
    static let id: Option = Option("id", value: "ID", summary: "Act only if the key has this id, as 'show' gives it")
    static let prefix: Option = Option("prefix", value: "TEXT", summary: "Take only the aliases that start with this")
    static let output: Option = Option(
        "output", short: "o", value: "FILE", kind: .output(inPlace: false),
        summary: "Write to this file instead of standard output")
    static let uid: Option = Option("uid", value: "UID", summary: "Act for this user (root only)")
    static let dryRun: Option = Option("dry-run", summary: "Show the changes, and make none")
    static let recoverable: Option = Option(
        "recoverable", summary: "Let your recovery code bring it back on any machine")
    static let thisDeviceOnly: Option = Option(
        "this-device-only", summary: "Keep no copy, so that it dies with this machine")
    static let requireTPMGuard: Option = Option(
        "require-tpm-guard", summary: "Fail unless the TPM itself counts wrong guesses")
}

extension Argument {
    static let alias: Argument = Argument("ALIAS", summary: "The key's name")
    static let input: Argument = Argument(
        "FILE", kind: .file, isRequired: false, summary: "The input; without it, standard input")
}

extension Invocation {
    /// Nil if neither option is given.
    func isRecoverable() throws(UsageError) -> Bool? {
        guard !has(.recoverable) || !has(.thisDeviceOnly) else {
            throw UsageError(
                "--recoverable and --this-device-only are opposites", nextStep: "Keep the one that you mean.")
        }
        return has(.recoverable) ? true : has(.thisDeviceOnly) ? false : nil
    }

    func count(_ option: Option) throws(UsageError) -> Int? {
        try value(option, expected: "a whole number from 1 up") { Int($0).flatMap { $0 > 0 ? $0 : nil } }
    }

    /// The protocol's value for a choice.
    func term<Value: Term>(_ option: Option) -> Value? {
        let values: [Value] = terms(option)
        return values.first
    }

    /// The protocol's values for several choices.
    func terms<Value: Term>(_ option: Option) -> [Value] {
        (self[option]?.commaSeparatedItems ?? []).map { word in
            Value.allCases.first { $0.rawValue.dashed == word } ?? Value(rawValue: word)
        }
    }
}

extension String {
    /// A word of the protocol as a command line spells it: `whenUnlocked` is `when-unlocked`.
    var dashed: String { map { $0.isUppercase ? "-" + $0.lowercased() : String($0) }.joined() }
}
