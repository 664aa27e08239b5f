import CommandKit
import KeystoreAPI
import KeystoreClient
import KeystoreCommands
import KeystoreJSON
import KeystorePOSIX
import KeystoreText
import SecretMemory

struct SecretCommand: Subcommand {
    private static let name: Argument = Argument("NAME", summary: "The secret's name")
    private static let command: Argument = Argument(
        "COMMAND", takesRest: true, summary: "The program to run, and its arguments")
    private static let previous: Option = Option("previous", summary: "Give the value that was last replaced")
    private static let prefix: Option = Option(
        "prefix", value: "TEXT", summary: "Take only the names that start with this")
    private static let variable: Option = Option(
        "env", value: "VAR=NAME", isRequired: true, isRepeatable: true,
        summary: "Put this secret in this variable; repeat it for more")
    private static let policy: [Option] = [.accessibility, .authenticate, .validFor]

    let declaration: Command = Command(
        "secret", summary: "Keep values such as tokens, and get them back",
        discussion: ["A secret has up to 1 MiB. It has the gates of a key, but its owner can read it."],
        options: [.owner], examples: [Example("Store a token", "keystorectl secret set forge < token.txt")],
        subcommands: [
            Command(
                "set", summary: "Store standard input as a secret",
                discussion: [
                    "Every byte is kept, a final line ending too. On a terminal, the value is typed without echo.",
                    "The value that it replaces is kept once. A secret's policy is fixed when it is first set.",
                    "So is whether it is recoverable, which it is by default.",
                ],
                arguments: [name], options: policy + [.recoverable, .thisDeviceOnly],
                examples: [
                    Example("Store a token", "keystorectl secret set forge < token.txt"),
                    Example("Store a service's password", "sudo keystorectl secret set db --owner unit:web.service"),
                ]),
            Command(
                "get", summary: "Write a secret's value", arguments: [name],
                options: [previous, .output, .passcodeFile, .reason],
                examples: [Example("Undo a change", "keystorectl secret get forge --previous -o token.txt")]),
            Command(
                "list", summary: "List your secrets, without their values", options: [prefix],
                examples: [Example("See what apps have stored", "keystorectl secret list --prefix desktop/")]),
            Command(
                "delete", summary: "Destroy a secret and its earlier value",
                discussion: ["On a terminal it asks first."],
                arguments: [name], options: [.yes],
                examples: [Example("Destroy a secret", "keystorectl secret delete forge")]),
            Command(
                "run", summary: "Run a program with secrets in its environment",
                discussion: [
                    "Each value loses one final line ending. Your other programs can read the environment of one that "
                        + "does not hide it, and its children inherit it."
                ],
                arguments: [command], options: [variable, .passcodeFile, .reason],
                examples: [Example("Give gh its token", "keystorectl secret run --env GH_TOKEN=forge -- gh repo list")]),
        ])

    func run(_ context: Context) throws {
        switch context.invocation.path.last {
        case "set": try set(context)
        case "get": try get(context)
        case "list": try list(context)
        case "delete": try delete(context)
        default: try runProgram(context)
        }
    }

    private func set(_ context: Context) throws {
        let name = try context.invocation.required(Self.name)
        let policy = try Self.policy.contains(where: context.invocation.has) ? Policy(context.invocation) : nil
        let recoverable = try context.invocation.isRecoverable()
        if let owner = context.invocation[.owner], owner.hasPrefix("unit:"), !owner.contains(".") {
            throw UsageError("systemd knows no unit by the name in '\(owner)'", nextStep: "Write '\(owner).service'.")
        }
        let keystore = try context.connect()
        let value =
            if Descriptor.standardInput.isTerminal, let terminal = Terminal() {
                try SecretSource.terminal(terminal).readNew("Value of the secret '\(name)'") {
                    try Terminal.whole($0, orPipeInto: "keystorectl secret set")
                }
            } else {
                try SecretBytes(readingToEndOf: .standardInput, limit: Limits.secretValue)
            }
        let secret = try keystore.setSecret(name, to: value, policy: policy, recoverable: recoverable)
        let outcome =
            secret.hasPrevious
            ? "Replaced the secret '\(name)'. Its earlier value is kept." : "Stored the secret '\(name)'."
        try context.report(secret, rows: [[outcome]])
        if recoverable == true || (secret.recoverable && !secret.hasPrevious) {
            CodeOutput.ensureCode(forRecordOf: secret.owner, orWarn: recoverable == true, context)
        }
    }

    private func get(_ context: Context) throws {
        let name = try context.invocation.required(Self.name)
        let output = try context.openOutput(isBinary: false, isSecret: true)
        for (secret, value) in try read([name], context) {
            if context.wantsJSON {
                try output.descriptor.write(
                    SecretBytes(
                        joining: Array(#"{"secret":\#(secret.line.dropLast()),"value":"#.utf8), value.json.serialized(),
                        Array("}\n".utf8)))
            } else if output.descriptor.isTerminal {
                let text = value.withoutLineEnding
                guard text.isPlainText, text.offset(of: UInt8(ascii: "\r")) == nil else {
                    throw Failure.binaryOutput("the secret is not plain text")
                }
                try output.descriptor.write(SecretBytes(joining: text, Array("\n".utf8)))
            } else {
                try output.descriptor.write(value)
            }
        }
        try output.finish()
    }

    private func list(_ context: Context) throws {
        var listing = Listing<Secret>(
            context.wantsJSON
                ? .json(member: "secrets", element: \.json)
                : .table(heading: ["NAME", "MODIFIED", "POLICY", "RECOVERABLE", "LABEL"], row: row))
        try context.connect().forEachPageOfSecrets(prefix: context.invocation[Self.prefix]) { try listing.add($0) }
        try listing.finish()
        if listing.isEmpty, !context.wantsJSON {
            context.invocation.tell(
                context.invocation[Self.prefix].map { "no secret's name starts with '\($0)'" }
                    ?? "there are no secrets; 'keystorectl secret set NAME' stores one")
        }
    }

    private func row(of secret: Secret) -> [String] {
        let methods = secret.policy.authentication?.methods.map(\.rawValue) ?? []
        let policy = ([secret.policy.accessibility.rawValue.dashed] + methods).joined(separator: ",")
        return [
            secret.name, Timestamp.format(secret.modified),
            secret.damaged ? "DAMAGED" : secret.invalidated ? "INVALIDATED" : policy, secret.recoverable ? "yes" : "no",
            secret.label.isEmpty || secret.label == secret.name ? "-" : secret.label,
        ]
    }

    private func delete(_ context: Context) throws {
        let name = try context.invocation.required(Self.name)
        let keystore = try context.connect()
        try context.invocation.confirmOnTerminal(
            "This destroys the secret '\(keystore.describeSecret(name).name)' for good.", byTyping: "delete")
        try keystore.deleteSecret(name)
        try context.reportDone("Deleted the secret '\(name)'.")
    }

    private func runProgram(_ context: Context) throws {
        let launch = try Launch(
            assignments: context.invocation.values(Self.variable),
            words: [context.invocation.required(Self.command)] + context.invocation.rest)
        try launch.replaceProcess(with: read(launch.names, context).map(\.value))
    }

    /// Nobody is asked for one secret before all are known to exist.
    private func read(_ names: [String], _ context: Context) throws -> [(secret: Secret, value: SecretBytes)] {
        let keystore = try context.connect()
        let policies = try names.map { try keystore.describeSecret($0).policy }
        let work: @Sendable () throws -> [(secret: Secret, value: SecretBytes)] = { [invocation = context.invocation] in
            try names.map { name in
                do {
                    return try keystore.secret(
                        name, previous: invocation.has(Self.previous), reason: invocation[.reason])
                } catch KeystoreError.secretNotFound where invocation.has(Self.previous) {
                    let missing = KeystoreError.secretNotFound(name: name).wire
                    throw Failure(
                        qualifiedName: missing.name, parameters: missing.parameters,
                        cause: "the secret '\(name)' has no earlier value", nextStep: "Leave out --previous.",
                        status: .notFound)
                }
            }
        }
        return try policies.contains(where: \.mayPrompt)
            ? OwnPrompts(keystore, context.invocation).answering(work) : work()
    }
}
