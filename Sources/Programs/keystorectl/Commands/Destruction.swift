import CommandKit
import KeystoreAPI
import KeystoreClient
import KeystoreJSON
import KeystoreText

struct PurgeCommand: Subcommand {
    private static let owner: Argument = Argument("OWNER", summary: "Whose keys, such as uid:1000")

    let declaration: Command = Command(
        "purge", summary: "Destroy all of an owner's keys and secrets (root only)",
        discussion: [
            "Do this when a user is removed. Until then, a new account with the same uid cannot use the keystore.",
            "The owner \(Release.setAside) frees the TPM's counters of the stores that 'reset' has moved aside.",
        ],
        arguments: [owner], options: [.yes],
        examples: [Example("Remove a former user's keys", "sudo keystorectl purge uid:1001")])

    func run(_ context: Context) throws {
        let owner = try context.invocation.required(Self.owner).withoutSurroundingBlanks
        let loss =
            owner == Release.setAside ? "the passcodes and PINs of the old stores" : "every key and secret of \(owner)"
        try context.invocation.confirm("This destroys \(loss). What they sealed is lost.", byTyping: owner)
        let wasFound = try context.connect().purge(owner: owner)
        let outcome = wasFound ? "Purged \(owner)." : "Nothing was purged: the store holds nothing of \(owner)."
        try context.report(JSON(["found": wasFound]), rows: [[outcome]])
    }
}

struct ResetCommand: Subcommand {
    let declaration: Command = Command(
        "reset", summary: "Move the store aside and start an empty one (root only)",
        discussion: [
            "Every key and secret of every user stops working. This is the way on after a TPM was cleared or replaced.",
            "Each user's 'keystorectl setup' then brings back what is recoverable, with their recovery code.",
            "The old store stays whole. If it is not wanted back, 'purge \(Release.setAside)' frees its part of the TPM.",
        ],
        options: [.yes], examples: [Example("Start again", "sudo keystorectl reset")])

    func run(_ context: Context) throws {
        try context.invocation.confirm(
            "This moves the store aside. Every key and secret of every user stops working.", byTyping: "reset")
        try context.connect().reset()
        try context.report(
            JSON([:]),
            rows: [
                ["The old store was moved aside, and the new one is empty."],
                [
                    "Next, each user runs 'keystorectl setup' before they start an app. It sets a new passcode, and restores"
                ],
                ["what is recoverable with their old recovery code. Root's code does that for services."],
            ])
    }
}
