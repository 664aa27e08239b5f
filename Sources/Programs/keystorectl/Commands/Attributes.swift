import CommandKit
import KeystoreAPI
import KeystoreClient
import KeystoreJSON
import KeystoreText

struct AttributeCommand: Subcommand {
    private static let name: Argument = Argument("NAME", summary: "The attribute's name")
    private static let onlyName: Argument = Argument("NAME", isRequired: false, summary: "Print only this one's value")
    private static let value: Argument = Argument("VALUE", summary: "Any text that is not secret")

    let declaration: Command = Command(
        "attribute", summary: "Show, set or remove the text that is kept with a key",
        discussion: ["A key has up to 32 attributes, of 8 KiB in all. They can be read while the key is locked."],
        options: [.id, .owner], examples: [Example("List a key's attributes", "keystorectl attribute show release")],
        subcommands: [
            Command(
                "show", summary: "Print a key's attributes",
                discussion: ["Control characters are escaped. --json gives the exact text."],
                arguments: [.alias, onlyName],
                examples: [Example("List a key's attributes", "keystorectl attribute show release")]),
            Command(
                "set", summary: "Set one attribute, and leave the others", arguments: [.alias, name, value],
                examples: [Example("Be told of each use", "keystorectl attribute set release notify yes")]),
            Command(
                "remove", summary: "Remove one attribute", arguments: [.alias, name],
                examples: [Example("End the notices", "keystorectl attribute remove release notify")]),
        ])

    func run(_ context: Context) throws {
        let keystore = try context.connect()
        let alias = try context.alias
        let before = try keystore.key(alias)
        guard let given = context.invocation[Self.name] else { return try list(before, context) }
        let name = before.attributes[given] == nil ? given.withoutSurroundingBlanks : given
        switch context.invocation.path.last {
        case "set":
            let key = try keystore.updateAttributes([name: context.invocation.required(Self.value)], of: alias)
            context.warnUnlessOffered(key)
            try context.report(key, rows: [["The attribute '\(name)' of the key '\(alias)' is set."]])
        case "remove":
            let wasThere = before.attributes[name] != nil
            let key = try keystore.updateAttributes([name: nil], of: alias)
            let outcome =
                wasThere ? "The key '\(alias)' no longer has the" : "Nothing was removed: the key '\(alias)' has no"
            try context.report(key, rows: [["\(outcome) attribute '\(name)'."]])
        default:
            guard let value = before.attributes[name] else {
                throw Failure(
                    "NoAttribute", cause: "the key '\(alias)' has no attribute '\(name)'",
                    nextStep: "Leave out the name to see those that it has.", status: .notFound)
            }
            try context.report(JSON(["attributes": [name: value]]), rows: [[value]])
        }
    }

    private func list(_ key: Key, _ context: Context) throws {
        try context.report(
            JSON(["attributes": key.attributes]),
            rows: key.attributes.sorted { $0.key < $1.key }.map { [$0.key, $0.value] })
        if key.attributes.isEmpty, !context.wantsJSON {
            Keystorectl.program.tell("the key '\(key.alias)' has no attributes")
        }
    }
}
