import KeystorePOSIX
import KeystoreText

/// A command line that fits the program's declaration.
package struct Invocation: Sendable {
    let programName: String
    /// The command words after the program's name: `["passcode", "set"]`. Empty if the program has no subcommands.
    package let path: [String]
    /// Every value that an option was given, in order, by its name. A flag has one, which is empty.
    let options: [String: [String]]
    let arguments: [String: String]
    /// The words after the first of an argument that takes the rest.
    package var rest: [String] = []
    var declaredOptions: [Option] = []
    var declaredArguments: [Argument] = []

    /// Prints one line on standard error, under the program's name.
    package func tell(_ message: String) {
        Program.tell(message, as: programName)
    }

    /// Whether the option was typed.
    package func has(_ option: Option) -> Bool {
        options[option.name] != nil
    }

    /// For options that would otherwise have no effect. `words` completes "… goes only with".
    package func refuse(_ options: [Option], unless holds: Bool = false, _ words: String) throws(UsageError) {
        guard !holds, let stray = options.first(where: has) else { return }
        throw UsageError("\(stray.spelling) goes only with \(words)", nextStep: "Use that, or leave it out.")
    }

    /// The option's value or else its default. A choice is spelled as it was declared.
    package subscript(option: Option) -> String? {
        options[option.name]?.last ?? option.defaultValue
    }

    package func values(_ option: Option) -> [String] { options[option.name] ?? [] }

    package subscript(argument: Argument) -> String? {
        arguments[argument.name]
    }

    /// The value of an option that is required or has a default.
    package func required(_ option: Option) throws(UsageError) -> String {
        guard let value = self[option] else {
            throw UsageError("\(option.spelling) is missing", nextStep: "Add it to the command.")
        }
        return value
    }

    package func required(_ argument: Argument) throws(UsageError) -> String {
        guard let value = self[argument] else {
            throw UsageError("\(argument.name) is missing", nextStep: "Add it to the command.")
        }
        return value
    }

    /// Converts the option's value, without its surrounding blanks. `expected` completes "Give …".
    package func value<Value>(
        _ option: Option, expected: String, _ convert: (String) -> Value?
    ) throws(UsageError) -> Value? {
        guard let text = self[option] else { return nil }
        guard let value = convert(text.withoutSurroundingBlanks) else {
            throw UsageError("'\(text)' is not a valid value for \(option.spelling)", nextStep: "Give \(expected).")
        }
        return value
    }

    /// An option's value in hexadecimal, which may have "0x" before it and colons or blanks in it.
    package func bytes(_ option: Option) throws(UsageError) -> [UInt8]? {
        try value(option, expected: "bytes in hexadecimal, such as 6e6f6e6365") { text in
            let digits = text.lowercased().filter { $0 != ":" && !$0.isWhitespace }
            return [UInt8](hex: digits.dropFirst(digits.hasPrefix("0x") ? 2 : 0)).flatMap { $0.isEmpty ? nil : $0 }
        }
    }
}
