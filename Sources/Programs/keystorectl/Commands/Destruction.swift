import CommandKit
import KeystoreClient

struct PurgeCommand: Subcommand {
    private static let owner: Argument = Argument("OWNER", summary: "Whose keys, such as uid:1000")

    let declaration: Command = Command(
        "purge", summary: "Destroy all of an owner's keys (root only)",
        discussion: ["Do this when a user is removed, so that nobody who gets the same uid inherits the keys."],
        arguments: [owner], options: [.yes],
        examples: [Example("Remove a former user's keys", "sudo keystorectl purge uid:1001")])

    func run(_ context: Context) throws {
        let owner: String = try context.invocation.required(Self.owner).withoutSurroundingBlanks
        try context.invocation.confirm(
            "This destroys every key of \(owner). What they sealed is lost.", byTyping: owner)
        try context.connect().purge(owner: owner)
        try context.reportDone("Purged \(owner).")
    }
}

struct ResetCommand: Subcommand {
    let declaration: Command = Command(
        "reset", summary: "Move the store aside and start an empty one (root only)",
        discussion: ["Every key of every user stops working. This is the way on after a TPM was cleared or replaced."],
        options: [.yes], examples: [Example("Start again", "sudo keystorectl reset")])

    func run(_ context: Context) throws {
        try context.invocation.confirm(
            "This moves the store aside. Every key of every user stops working.", byTyping: "reset")
        try context.connect().reset()
        try context.reportDone("The old store was moved aside, and the new one is empty.")
    }
}
