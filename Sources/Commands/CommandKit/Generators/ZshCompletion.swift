/// Completions for zsh: one function for each command, built on `_arguments`. The file works from `fpath` or sourced.
struct ZshCompletion {
    let program: Program

    var lines: [String] {
        let function = "_\(program.rootNode.identifier)"
        return ["#compdef \(program.name)", "# Made by `\(program.name) --generate zsh`.", ""]
            + program.rootNode.tree.flatMap(Self.function) + [
                "if [[ $funcstack[1] == \(function) && $zsh_eval_context[-1] != file ]]; then",
                "    \(function) \"$@\"", "else", "    compdef \(function) \(program.name.shellQuoted)", "fi",
            ]
    }

    private static func function(_ node: CommandNode) -> [String] {
        var specifications = node.help.options.flatMap(specifications(of:))
        specifications += node.command.arguments.map { ($0.isRequired ? ":" : "::") + value($0.name, $0.kind) }
        var dispatch: [String] = []
        if !node.children.isEmpty {
            // `(-)` leaves the options after a subcommand to that subcommand's function.
            specifications += ["(-): :->command", "(-)*:: :->rest"]
            dispatch = ["    case $state:$words[1] in", "    command:*)", "        local -a subcommands=("]
            dispatch += node.command.subcommands.map {
                "            " + "\(escaped($0.name)):\($0.summary.replacingScalars(["\\": #"\\"#]))".shellQuoted
            }
            dispatch += ["        )", "        _describe command subcommands && result=0 ;;"]
            dispatch += node.children.map {
                "    rest:\($0.command.name.shellQuoted)) _\($0.identifier) && result=0 ;;"
            }
            dispatch.append("    esac")
        }
        var lines = [
            "_\(node.identifier)() {", "    local curcontext=$curcontext state state_descr line result=1",
            "    local -A opt_args", #"    _arguments -C -S : \"#,
        ]
        lines += specifications.map { "        \($0.shellQuoted) \\" }
        return lines + ["        && result=0"] + dispatch + ["    return result", "}", ""]
    }

    private static func specifications(of option: Option) -> [String] {
        option.spellings.map { spelling in
            let joint = option.valueName == nil ? "" : spelling == option.spelling ? "=" : "+"
            let excluded = option.isRepeatable ? "*" : "(\(option.spellings.joined(separator: " ")))"
            return "\(excluded)\(spelling)\(joint)[\(escaped(option.summary))]"
                + (option.valueName.map { ":" + value($0, option.kind) } ?? "")
        }
    }

    private static func value(_ name: String, _ kind: ValueKind) -> String {
        let action =
            switch kind {
            case .text: " "
            case .file, .output: "_files"
            case .folder: "_files -/"
            case .choice(let choices): "(\(choices.shellWords))"
            case .choices(let choices): "_sequence compadd - \(choices.shellWords)"
            }
        return escaped(name) + ":" + action.replacingScalars([":": #"\:"#])
    }

    private static func escaped(_ text: String) -> String {
        text.replacingScalars(["\\": #"\\"#, "[": #"\["#, "]": #"\]"#, ":": #"\:"#])
    }
}
