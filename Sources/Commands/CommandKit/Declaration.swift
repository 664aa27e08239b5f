// A program's command line as plain data. Parsing, help, the manual and completions all read it, and so agree.

/// A whole program: its name, its version and the tree of its commands.
package struct Program: Sendable {
    let version: String
    /// Has the program's name. Its options are the global ones.
    package let root: Command
    let manualSection: Int

    var name: String { root.name }

    /// Unless told otherwise, a program with commands is a tool (section 1) and one without is a daemon (section 8).
    package init(version: String, manualSection: Int? = nil, root: Command) {
        self.version = version
        self.root = root
        self.manualSection = manualSection ?? (root.subcommands.isEmpty ? 8 : 1)
    }
}

/// Something to run, a group of subcommands, or both. A group takes no arguments of its own.
package struct Command: Sendable {
    package let name: String
    package let summary: String
    /// Paragraphs, which help wraps.
    let discussion: [String]
    /// The required ones come first.
    let arguments: [Argument]
    /// Accepted anywhere after this command's name, in its subcommands too.
    let options: [Option]
    let examples: [Example]
    let subcommands: [Command]
    /// Whether it does something when no subcommand follows.
    let runsAlone: Bool

    package init(
        _ name: String, summary: String, discussion: [String] = [], arguments: [Argument] = [],
        options: [Option] = [], examples: [Example], subcommands: [Command] = [], runsAlone: Bool = false
    ) {
        self.name = name
        self.summary = summary
        self.discussion = discussion
        self.arguments = arguments
        self.options = options
        self.examples = examples
        self.subcommands = subcommands
        self.runsAlone = runsAlone || subcommands.isEmpty
    }
}

/// What a word on the command line holds, which is also what a shell can complete it with.
package enum ValueKind: Sendable, Equatable {
    case text
    /// A file that the command needs, and that none of its outputs may harm.
    case file
    /// A file that the command writes. `inPlace` lets it replace the command's data, which the result then holds.
    case output(inPlace: Bool)
    case folder
    /// One of these words, in any letter case.
    case choice([String])
    /// Any of these words, separated by commas.
    case choices([String])
}

/// A positional argument.
package struct Argument: Sendable {
    /// In capitals, as help shows it.
    package let name: String
    package let kind: ValueKind
    let isRequired: Bool
    /// Every word from here on is its own, even one that looks like an option.
    let takesRest: Bool
    package let summary: String

    package init(
        _ name: String, kind: ValueKind = .text, isRequired: Bool = true, takesRest: Bool = false, summary: String
    ) {
        self.takesRest = takesRest
        self.name = name
        self.kind = kind
        self.isRequired = isRequired
        self.summary = summary
    }
}

/// A flag, or an option with a value.
package struct Option: Sendable {
    /// Without the leading dashes.
    package let name: String
    package let short: Unicode.Scalar?
    /// Absent for a flag.
    let valueName: String?
    package let kind: ValueKind
    let defaultValue: String?
    let isRequired: Bool
    let isRepeatable: Bool
    package let summary: String

    /// The option as it is typed.
    package var spelling: String { "--\(name)" }

    package init(
        _ name: String, short: Unicode.Scalar? = nil, value valueName: String? = nil, kind: ValueKind = .text,
        default defaultValue: String? = nil, isRequired: Bool = false, isRepeatable: Bool = false, summary: String
    ) {
        self.name = name
        self.short = short
        self.valueName = valueName
        self.kind = kind
        self.defaultValue = defaultValue
        self.isRepeatable = isRepeatable
        self.isRequired = isRequired
        self.summary = summary
    }

    /// Every program has these without declaring them.
    static let help: Option = Option("help", short: "h", summary: "Show this help")
    static let version: Option = Option("version", summary: "Show the version")
    static let generate: Option = Option(
        "generate", value: "WHAT", kind: .choice(Generator.allCases.map(\.rawValue)),
        summary: "Print the manual page, or a shell's completions")
}

/// A line to type at a shell, and what it does.
package struct Example: Sendable {
    package let summary: String
    let line: String

    package init(_ summary: String, _ line: String) {
        self.summary = summary
        self.line = line
    }
}
