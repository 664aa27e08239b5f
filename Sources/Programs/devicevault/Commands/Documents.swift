import CommandKit
import KeystorePOSIX
import OfflineVault

struct AddFileCommand: Subcommand {
    private static let file: Argument = Argument(
        "FILE", kind: .file, summary: "A file of any size; - is standard input")

    let declaration: Command = Command(
        "add-file", summary: "Keep a copy of a file as a document",
        discussion: ["It replaces a document of the same name. The file itself stays where it is."],
        arguments: [.document, file], options: Option.unlocking,
        examples: [Example("Keep a scan", "devicevault add-file passport passport.pdf")])

    func run(_ context: Context) throws {
        let path = try context.invocation.required(Self.file)
        let input = try context.input(path)
        try Contents(context).add(input, at: path, as: context.invocation.required(.document))
    }
}

struct CatCommand: Subcommand {
    private static let offset: Option = Option("offset", value: "BYTES", summary: "Start this far into the document")
    private static let length: Option = Option("length", value: "BYTES", summary: "Print only this much")

    let declaration: Command = Command(
        "cat", summary: "Print a document, or a range of it",
        discussion: ["If a document turns out to be damaged, a pipe has received its start and --output nothing."],
        arguments: [.document], options: [offset, length, .output] + Option.unlocking,
        examples: [Example("Take a copy out", "devicevault cat passport -o passport.pdf")])

    func run(_ context: Context) throws {
        let invocation = context.invocation
        let offset = try invocation.value(Self.offset, expected: "a number of bytes", Contents.count)
        let length = try invocation.value(Self.length, expected: "a number of bytes", Contents.count)
        let output = try Output(path: invocation[.output], isSecret: true)
        try Contents(context).cat(invocation.required(.document), offset: offset, length: length, to: output.descriptor)
        try output.finish()
    }
}
