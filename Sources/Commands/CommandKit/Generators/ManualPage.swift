import KeystoreText

/// One page in man(7) for a program and all its commands.
struct ManualPage {
    /// Besides the escape character, these are the ones that roff would print as typographic look-alikes, which a
    /// shell does not understand when they are pasted.
    private static let glyphs: [Unicode.Scalar: String] = [
        "\\": #"\e"#, "-": #"\-"#, "'": #"\(aq"#, "\"": #"\(dq"#, "`": #"\(ga"#, "~": #"\(ti"#, "^": #"\(ha"#,
        "\n": " ", "\t": " ",
    ]

    let program: Program

    var lines: [String] {
        let root = program.rootNode
        let name = Self.escaped(program.name)
        var lines = [
            ".TH \"\(Self.escaped(program.name.uppercased()))\" \(program.manualSection) \"\" "
                + "\"\(name) \(Self.escaped(program.version))\"",
            // Options and paths must not be hyphenated or stretched.
            ".nh", ".ad l",
            ".SH NAME", #"\#(name) \- \#(Self.escaped(program.root.summary))"#,
            ".SH SYNOPSIS", Self.bold(root.help.usage),
            ".SH DESCRIPTION",
        ]
        lines += Self.description(of: program.root)
        lines += [".SH OPTIONS"] + Self.list(root.help.options.map(Help.entry))
        if !root.children.isEmpty { lines += [".SH COMMANDS"] + root.tree.dropFirst().flatMap(Self.subsection) }
        if !program.root.examples.isEmpty { lines += [".SH EXAMPLES"] + program.root.examples.flatMap(Self.example) }
        return lines
    }

    private static func subsection(_ node: CommandNode) -> [String] {
        [".SS \"\(escaped(node.help.usage))\""] + description(of: node.command)
            + list(node.command.options.map(Help.entry)) + node.command.examples.flatMap(example)
    }

    private static func description(of command: Command) -> [String] {
        [text(command.summary + ".")] + command.discussion.flatMap { [".PP", text($0)] }
            + list(command.arguments.map(Help.entry))
    }

    private static func list(_ entries: [Help.Entry]) -> [String] {
        entries.flatMap { [".TP", bold($0.term.withoutSurroundingBlanks), text($0.meaning)] }
    }

    /// The line is filled like any text, because a long one would otherwise run off the page.
    private static func example(_ example: Example) -> [String] {
        [".PP", text(example.summary + ":"), ".RS 4", bold(example.line), ".RE"]
    }

    private static func bold(_ words: String) -> String {
        #"\fB\#(escaped(words))\fR"#
    }

    /// A line that starts with a full stop would be a request.
    private static func text(_ words: String) -> String {
        let line = escaped(words.withoutSurroundingBlanks)
        return line.unicodeScalars.first == "." ? #"\&"# + line : line
    }

    private static func escaped(_ words: String) -> String {
        words.replacingScalars(glyphs).unicodeScalars.map { scalar in
            if scalar.isASCII { return String(scalar) }
            let digits = String(scalar.value, radix: 16, uppercase: true)
            return #"\[u\#(String(repeating: "0", count: max(0, 4 - digits.count)))\#(digits)]"#
        }.joined()
    }
}
