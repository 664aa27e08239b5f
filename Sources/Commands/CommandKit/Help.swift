/// The help page of one command.
struct Help {
    private static let width: Int = 80
    typealias Entry = (term: String, meaning: String)

    /// From the program down to the command.
    let chain: [Command]

    /// The words that name the command: `keystorectl passcode set`.
    var title: String { chain.map(\.name).joined(separator: " ") }

    /// All that the command accepts, its own first. `--generate` concerns the whole program, so no subcommand has it.
    var options: [Option] {
        chain.reversed().flatMap(\.options) + [.help, .version] + (chain.count == 1 ? [.generate] : [])
    }

    var usage: String {
        guard let command = chain.last else { return "" }
        var words = chain.map(\.name)
        if !command.subcommands.isEmpty { words.append(command.runsAlone ? "[COMMAND]" : "COMMAND") }
        words += command.arguments.filter { !$0.takesRest }.map { $0.isRequired ? $0.name : "[\($0.name)]" }
        words += chain.flatMap(\.options).filter(\.isRequired).map(Self.withValue)
        return (words + ["[OPTIONS]"] + command.arguments.filter(\.takesRest).map { "-- \($0.name)..." }).joined(
            separator: " ")
    }

    var text: String {
        guard let command = chain.last else { return "" }
        var blocks = [Self.wrap(command.summary + ".", to: Self.width), ["Usage: \(usage)"]]
        blocks += command.discussion.map { Self.wrap($0, to: Self.width) }
        blocks.append(Self.section("Commands", command.subcommands.map { ($0.name, $0.summary) }))
        blocks.append(Self.section("Arguments", command.arguments.map(Self.entry)))
        blocks.append(Self.section("Options", options.map(Self.entry)))
        blocks.append(
            [command.examples.count == 1 ? "Example:" : "Examples:"]
                + command.examples.flatMap { ["  # \($0.summary)", "  \($0.line)"] })
        if !command.subcommands.isEmpty {
            blocks.append(["See '\(title) COMMAND --help' for each command."])
        }
        return blocks.filter { !$0.isEmpty }.map { $0.joined(separator: "\n") }.joined(separator: "\n\n") + "\n"
    }

    private static func withValue(_ option: Option) -> String {
        option.spelling + (option.valueName.map { " \($0)" } ?? "")
    }

    static func entry(_ argument: Argument) -> Entry {
        (argument.name, argument.summary + list(argument.kind))
    }

    static func entry(_ option: Option) -> Entry {
        (
            (option.short.map { "-\($0), " } ?? "    ") + withValue(option),
            option.summary + list(option.kind) + (option.defaultValue.map { " (default: \($0))" } ?? "")
        )
    }

    private static func list(_ kind: ValueKind) -> String {
        switch kind {
        case .text, .file, .output, .folder: ""
        case .choice(let choices): ": " + choices.joined(separator: ", ")
        case .choices(let choices): ", with commas between: " + choices.joined(separator: ", ")
        }
    }

    private static func section(_ title: String, _ entries: [Entry]) -> [String] {
        guard let widest = entries.map(\.term.count).max() else { return [] }
        let margin = widest + 4
        var lines = ["\(title):"]
        for entry in entries {
            var lead = "  " + entry.term
            for line in wrap(entry.meaning, to: width - margin) {
                lines.append(lead + String(repeating: " ", count: margin - lead.count) + line)
                lead = ""
            }
        }
        return lines
    }

    private static func wrap(_ text: String, to width: Int) -> [String] {
        var lines: [String] = []
        var line = ""
        for word in text.split(whereSeparator: \.isWhitespace) {
            if !line.isEmpty, line.count + 1 + word.count > width {
                lines.append(line)
                line = ""
            }
            line += line.isEmpty ? word : " " + word
        }
        return lines + [line]
    }
}
