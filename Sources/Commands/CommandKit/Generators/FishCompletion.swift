/// Completions for fish. Each rule holds at one place: a command, and for an argument also its position.
struct FishCompletion {
    let program: Program

    private var prefix: String { "__\(program.rootNode.identifier)" }

    var lines: [String] {
        let nodes = program.rootNode.tree
        let groups = nodes.filter { !$0.children.isEmpty }.map(\.title)
        let valued = nodes.flatMap { node in
            node.help.options.filter { $0.valueName != nil }.flatMap(\.spellings).map { "\(node.title) \($0)" }
        }
        return [
            #"""
            # Made by `\#(program.name) --generate fish`.

            function \#(prefix)_at --argument-names wanted_command wanted_position
                set -l groups \#(Self.words(groups))
                set -l valued \#(Self.words(valued))
                set -l command \#(Self.quoted(program.name))
                set -l position 0
                set -l option
                set -l ended
                for word in (commandline -opc)[2..]
                    if test -n "$option"
                        set option
                    else if test -z "$ended"; and test "$word" = --
                        set ended yes
                    else if test -z "$ended"; and string match -qr -- '^-.' $word
                        contains -- "$command $word" $valued; and set option $word
                    else if not contains -- $command $groups
                        set position (math $position + 1)
                    else if test "$word" != help
                        set command "$command $word"
                    end
                end
                test "$command" = "$wanted_command"; or return
                test -z "$wanted_position"; or test "$option$position" = "$wanted_position"
            end

            function \#(prefix)_list
                set -l lead (commandline -ct | string replace -r -- '^--[^=]*=' '' | string replace -r -- '[^,]*$' '')
                printf '%s\n' "$lead"$argv
            end

            complete -c \#(Self.quoted(program.name)) -f
            """#
        ] + nodes.flatMap(rules)
    }

    private func rules(_ node: CommandNode) -> [String] {
        func rule(at position: Int?, _ parts: [String], _ summary: String) -> String {
            let condition = "\(prefix)_at \(Self.quoted(node.title))" + (position.map { " \($0)" } ?? "")
            return "complete " + Self.words(["-c", program.name, "-n", condition] + parts + ["-d", summary])
        }
        var rules = node.command.subcommands.map { rule(at: 0, ["-a", Self.quoted($0.name)], $0.summary) }
        rules += node.command.arguments.enumerated().map {
            rule(at: $0.offset, candidates($0.element.kind), $0.element.summary)
        }
        for option in node.help.options {
            let names = ["-l", option.name] + (option.short.map { ["-s", String($0)] } ?? [])
            let value = option.valueName == nil ? [] : ["-r"] + candidates(option.kind)
            rules.append(rule(at: nil, names + value, option.summary))
        }
        return rules
    }

    /// Fish expands what follows `-a` once more, so words in it are quoted twice.
    private func candidates(_ kind: ValueKind) -> [String] {
        switch kind {
        case .text: ["-f"]
        case .file, .output: ["-F"]
        case .folder:
            ["-f", "-a", "(__fish_complete_directories (commandline -ct | string replace -r -- '^--[^=]*=' ''))"]
        case .choice(let choices): ["-f", "-a", Self.words(choices)]
        case .choices(let choices): ["-f", "-a", "(\(prefix)_list \(Self.words(choices)))"]
        }
    }

    private static func words(_ words: [String]) -> String {
        words.map(quoted).joined(separator: " ")
    }

    private static func quoted(_ word: String) -> String {
        let isPlain = !word.isEmpty && word.allSatisfy { $0.isASCII && ($0.isLetter || $0.isNumber || $0 == "-") }
        return isPlain ? word : "'" + word.replacingScalars(["\\": #"\\"#, "'": #"\'"#]) + "'"
    }
}
