import KeystoreText

/// What a command line asks for.
package enum Parsed: Sendable {
    case run(Invocation)
    /// Help, the version or a generated file, to be printed on standard output.
    case show(String)
}

extension Program {
    /// Reads the words that follow the program's name.
    package func parse(_ words: [String]) throws(UsageError) -> Parsed {
        var parser = Parser(program: self, words: words[...])
        return try parser.parse()
    }
}

/// One pass over a command line. Words are split by scalar: a combining mark must not hide a dash or an equals sign.
private struct Parser {
    let program: Program
    var words: ArraySlice<String>
    var subcommands: [Command] = []
    var options: [String: [String]] = [:]
    var positionals: [String] = []

    var command: Command { subcommands.last ?? program.root }
    var chain: [Command] { [program.root] + subcommands }
    var knownOptions: [Option] { Help(chain: chain).options }
    var title: String { Help(chain: chain).title }
    var seeHelp: String { "See '\(title) --help'." }

    mutating func parse() throws(UsageError) -> Parsed {
        var optionsEnded = false
        var wantsHelp = false
        while let word = words.popFirst() {
            if !optionsEnded, word == "--" {
                optionsEnded = true
            } else if !optionsEnded, word.unicodeScalars.first == "-", word != "-" {
                try takeOption(word)
            } else if command.subcommands.isEmpty {
                positionals.append(word)
                if command.arguments.dropFirst(positionals.count - 1).first?.takesRest == true { break }
            } else if word == "help" {
                wantsHelp = true
            } else {
                try descend(to: word)
            }
            if options[Option.version.name] != nil { return .show("\(program.name) \(program.version)\n") }
            if let generator = options[Option.generate.name]?.first.flatMap(Generator.init) {
                return .show(generator.text(for: program))
            }
            if options[Option.help.name] != nil {
                wantsHelp = true
                if command.subcommands.isEmpty { break }
            }
        }
        return wantsHelp ? .show(Help(chain: chain).text) : .run(try invocation())
    }

    mutating func descend(to word: String) throws(UsageError) {
        guard let next = command.subcommands.first(where: { $0.name == word }) else {
            throw UsageError(
                "'\(word)' is not a command of \(title)",
                nextStep: suggestion(for: word, among: command.subcommands.map(\.name)) ?? seeHelp)
        }
        subcommands.append(next)
    }

    mutating func takeOption(_ word: String) throws(UsageError) {
        let (option, attached) = try identify(word)
        guard let valueName = option.valueName else {
            guard attached == nil else { throw UsageError("\(option.spelling) takes no value", nextStep: seeHelp) }
            options[option.name] = [""]
            return
        }
        // Taking the next option as the value would silently drop that option, which may be a restriction.
        let nextIsOption = words.first?.unicodeScalars.starts(with: "--".unicodeScalars) ?? false
        guard let value = attached ?? (nextIsOption ? nil : words.popFirst()) else {
            throw UsageError("\(option.spelling) needs a value", nextStep: "Write \(option.spelling)=\(valueName).")
        }
        guard options[option.name] == nil || option.isRepeatable else {
            throw UsageError("\(option.spelling) is given twice", nextStep: "Keep the one that you mean.")
        }
        options[option.name, default: []].append(try checked(value, as: option.kind, for: option.spelling))
    }

    /// Finds the option in `--name`, `--name=value`, `-n` or `-nvalue`.
    func identify(_ word: String) throws(UsageError) -> (option: Option, value: String?) {
        let scalars = word.unicodeScalars
        let typed = String(scalars.prefix { $0 != "=" })
        if let option = knownOptions.first(where: { $0.spelling == typed }) {
            let rest = scalars.drop { $0 != "=" }
            return (option, rest.isEmpty ? nil : String(rest.dropFirst()))
        }
        // `-output` is a long option that lacks a dash, not `-o utput`.
        if !knownOptions.contains(where: { $0.spelling == "-" + typed }),
            let letter = scalars.dropFirst().first,
            let option = knownOptions.first(where: { $0.short == letter })
        {
            return (option, scalars.count > 2 ? String(scalars.dropFirst(2)) : nil)
        }
        let isOfSubcommand = command.subcommands.flatMap(\.options).contains { $0.spelling == typed }
        throw UsageError(
            "'\(typed)' is not an option of \(title)",
            nextStep: isOfSubcommand
                ? "Put it after the command."
                : suggestion(for: typed, among: knownOptions.map(\.spelling)) ?? seeHelp)
    }

    func checked(_ value: String, as kind: ValueKind, for name: String) throws(UsageError) -> String {
        switch kind {
        case .text:
            return value
        case .file, .output, .folder:
            guard !value.isEmpty else { throw UsageError("\(name) is empty", nextStep: "Give a path.") }
            return value
        case .choice(let choices):
            let wanted = value.withoutSurroundingBlanks.lowercased()
            if let match = choices.first(where: { $0.lowercased() == wanted }) { return match }
            let all = "Choose from: \(choices.joined(separator: ", "))."
            throw UsageError(
                "'\(value)' is not a valid value for \(name)",
                nextStep: suggestion(for: wanted, among: choices).map { "\($0) \(all)" } ?? all)
        case .choices(let choices):
            var matches: [String] = []
            for item in value.commaSeparatedItems {
                let match = try checked(item, as: .choice(choices), for: name)
                if !matches.contains(match) { matches.append(match) }
            }
            return matches.joined(separator: ",")
        }
    }

    func invocation() throws(UsageError) -> Invocation {
        guard command.runsAlone else { throw UsageError("a command is missing", nextStep: seeHelp) }
        let usage = "Usage: \(Help(chain: chain).usage)"
        if let extra = positionals.dropFirst(command.arguments.count).first {
            // Without quotes, `host=db password=secret` falls apart into such arguments.
            let shown = extra.contains("=") ? extra.prefix { $0 != "=" } + "=…" : extra
            throw UsageError("unexpected argument '\(shown)'", nextStep: usage)
        }
        if let missing = command.arguments.dropFirst(positionals.count).first(where: \.isRequired) {
            throw UsageError("\(missing.name) is missing", nextStep: usage)
        }
        if let missing = knownOptions.first(where: { $0.isRequired && options[$0.name] == nil }) {
            throw UsageError("\(missing.spelling) is missing", nextStep: usage)
        }
        var arguments: [String: String] = [:]
        for (argument, word) in zip(command.arguments, positionals) {
            arguments[argument.name] = try checked(word, as: argument.kind, for: argument.name)
        }
        return Invocation(
            programName: program.name, path: subcommands.map(\.name), options: options, arguments: arguments,
            rest: Array(words), declaredOptions: knownOptions, declaredArguments: command.arguments)
    }
}
