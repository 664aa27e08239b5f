/// Completions for bash, with or without the bash-completion package: a table of what each place on the command line
/// expects, and a walk along the typed words that finds the cursor's place.
struct BashCompletion {
    let program: Program

    var lines: [String] {
        let function = "_\(program.rootNode.identifier)"
        return [
            "# Made by `\(program.name) --generate bash`.", "",
            "\(function)_expects() {", "    case $1 in",
        ] + program.rootNode.tree.flatMap(Self.rows) + [
            #"""
                *) kind=none ;;
                esac
            }

            \#(function)() {
                local -a words=() choices=()
                local rest=$COMP_LINE command=\#(program.name.shellQuoted) word kind option='' ended='' lead=''
                local -i position=0
                # Bash also splits at = and :, which the program does not.
                for word in "${COMP_WORDS[@]:0:COMP_CWORD+1}"; do
                    if [[ ${#words[@]} == 0 || $rest == [[:space:]]* ]]; then words+=("$word")
                    else words[-1]+=$word; fi
                    rest=${rest#*"$word"}
                done
                for word in "${words[@]:1:${#words[@]}-2}"; do
                    if [[ $option ]]; then
                        option=''
                    elif [[ ! $ended && $word == -- ]]; then
                        ended=yes
                    elif [[ ! $ended && $word == -?* ]]; then
                        \#(function)_expects "$command $word"
                        [[ $kind == none ]] || option=$word
                    else
                        \#(function)_expects "$command $position"
                        if [[ $kind != command ]]; then position+=1
                        elif [[ $word != help ]]; then command+=" $word"; fi
                    fi
                done
                if [[ $option ]]; then
                    \#(function)_expects "$command $option"
                elif [[ ! $ended && ${words[-1]} == --*=* ]]; then
                    \#(function)_expects "$command ${words[-1]%%=*}"
                elif [[ ! $ended && ${words[-1]} == -* ]]; then
                    \#(function)_expects "$command -"
                else
                    \#(function)_expects "$command $position"
                fi
                COMPREPLY=()
                case $kind in
                none | text) return ;;
                file) compopt -o default ;;
                folder) compopt -o dirnames ;;
                choices) lead=${2%"${2##*,}"} && compopt -o nospace ;;
                esac
                for word in "${choices[@]}"; do
                    if [[ $lead$word == "$2"* ]]; then COMPREPLY+=("$lead$word"); fi
                done
            }

            complete -F \#(function) \#(program.name.shellQuoted)
            """#
        ]
    }

    /// A place is a command's title and then an option, an argument's position, or `-` for an option's name.
    private static func rows(_ node: CommandNode) -> [String] {
        func row(_ places: [String], _ expected: (kind: String, choices: [String])) -> String {
            "    " + places.map { "\(node.title) \($0)".shellQuoted }.joined(separator: " | ")
                + ") kind=\(expected.kind.shellQuoted) choices=(\(expected.choices.shellWords)) ;;"
        }
        var rows = [row(["-"], ("choice", node.help.options.map(\.spelling)))]
        if !node.children.isEmpty { rows.append(row(["0"], ("command", node.command.subcommands.map(\.name)))) }
        rows += node.command.arguments.enumerated().map { row([String($0.offset)], expectation($0.element.kind)) }
        return rows + node.help.options.filter { $0.valueName != nil }.map { row($0.spellings, expectation($0.kind)) }
    }

    private static func expectation(_ kind: ValueKind) -> (kind: String, choices: [String]) {
        switch kind {
        case .text: ("text", [])
        case .file, .output: ("file", [])
        case .folder: ("folder", [])
        case .choice(let choices): ("choice", choices)
        case .choices(let choices): ("choices", choices)
        }
    }
}
