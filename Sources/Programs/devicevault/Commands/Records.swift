import CommandKit
import Glibc
import KeystorePOSIX
import OfflineVault

struct PutCommand: Subcommand {
    let declaration: Command = Command(
        "put", summary: "Set a record's field to what standard input holds",
        discussion: ["Piped input is kept byte for byte, up to 1 MiB. On a terminal, one line is typed without echo."],
        arguments: [.record, .field], options: Option.unlocking,
        examples: [Example("Keep a token", "devicevault put services/mail token < token.txt")])

    func run(_ context: Context) throws {
        let input = try context.input()
        // The pipe ends first, so that a command before this one has finished asking.
        let piped = input.isTerminal ? nil : try value(in: input)
        let vault = try context.unlock()
        try vault.put(
            piped ?? Self.typedValue(), as: context.invocation.required(.field),
            in: context.invocation.required(.record))
        try context.report()
    }

    static func typedValue() throws -> SecretBytes {
        guard let terminal = Terminal() else {
            throw UsageError("the value is missing, and there is no terminal to ask on", nextStep: "Supply it.")
        }
        return try Terminal.whole(SecretSource.terminal(terminal).read("Value"), orPipeInto: "devicevault put")
    }

    private func value(in input: Descriptor) throws -> SecretBytes {
        do {
            return try SecretBytes(readingToEndOf: input, limit: UnlockedVault.valueLimit)
        } catch {
            guard error.code == EFBIG else { throw error }
            throw UsageError("a field holds at most 1 MiB", nextStep: "Use 'devicevault add-file' for more.")
        }
    }
}

struct GetCommand: Subcommand {
    let declaration: Command = Command(
        "get", summary: "Print a record's field", arguments: [.record, .field], options: [.output] + Option.unlocking,
        examples: [Example("Unlock with the PIN", "devicevault get services/mail token --factor pin")])

    func run(_ context: Context) throws {
        let invocation = context.invocation
        let output = try Output(path: invocation[.output], isSecret: true)
        try Contents(context).get(invocation.required(.field), in: invocation.required(.record), to: output.descriptor)
        try output.finish()
    }
}

struct ListCommand: Subcommand {
    private static let name: Argument = Argument("NAME", isRequired: false, summary: "A record or a document")

    let declaration: Command = Command(
        "list", summary: "List the records and documents, or one record's fields", arguments: [name],
        options: Option.unlocking, examples: [Example("See what the vault holds", "devicevault list")])

    func run(_ context: Context) throws { try Contents(context).list(context.invocation[Self.name]) }
}

struct RemoveCommand: Subcommand {
    private static let name: Argument = Argument("NAME", summary: "A record or a document")

    let declaration: Command = Command(
        "rm", summary: "Remove a record or a document", arguments: [name], options: Option.unlocking + [.yes],
        examples: [Example("Remove a record with all its fields", "devicevault rm services/mail")])

    func run(_ context: Context) throws {
        let name = try context.invocation.required(Self.name)
        try Self.confirm(name, context.invocation)
        try context.unlock().remove(name)
        try context.report()
    }

    static func confirm(_ name: String, _ invocation: Invocation) throws {
        try invocation.confirmOnTerminal("This removes '\(name)' from the vault for good.", byTyping: "remove")
    }
}
