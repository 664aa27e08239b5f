/// What `--generate` prints. The text depends on the declaration alone, so packages are reproducible.
enum Generator: String, CaseIterable {
    case man
    case bash
    case zsh
    case fish

    func text(for program: Program) -> String {
        let lines =
            switch self {
            case .man: ManualPage(program: program).lines
            case .bash: BashCompletion(program: program).lines
            case .zsh: ZshCompletion(program: program).lines
            case .fish: FishCompletion(program: program).lines
            }
        return lines.joined(separator: "\n") + "\n"
    }
}

/// A command, and the way to it.
struct CommandNode {
    var parents: [Command] = []
    let command: Command

    var help: Help { Help(chain: parents + [command]) }
    var title: String { help.title }
    /// The title as part of a shell function's name.
    var identifier: String { title.replacingScalars([" ": "__"]) }

    var children: [CommandNode] { command.subcommands.map { CommandNode(parents: help.chain, command: $0) } }
    /// Itself and everything below it, parents first.
    var tree: [CommandNode] { [self] + children.flatMap(\.tree) }
}

extension Program {
    var rootNode: CommandNode { CommandNode(command: root) }
}

extension Option {
    var spellings: [String] { (short.map { ["-\($0)"] } ?? []) + [spelling] }
}

extension String {
    /// By scalar, so that a combining mark hides nothing from an escape.
    func replacingScalars(_ replacements: [Unicode.Scalar: String]) -> String {
        unicodeScalars.map { replacements[$0] ?? String($0) }.joined()
    }

    /// One literal word for bash or zsh.
    var shellQuoted: String { "'" + replacingScalars(["'": #"'\''"#]) + "'" }
}

extension [String] {
    var shellWords: String { map(\.shellQuoted).joined(separator: " ") }
}
