import CommandKit
import KeystoreClient
import KeystoreText

struct AdoptCommand: Subcommand {
    private static let owner: Argument = Argument("OWNER", summary: "Whose keys, such as uid:1000")

    let declaration: Command = Command(
        "adopt", summary: "Give a uid's keys to the account that has the uid now (root only)",
        discussion: ["Keys belong to a uid and to its account's name. Do this after renaming an account."],
        arguments: [owner], examples: [Example("Follow 'usermod --login'", "sudo keystorectl adopt uid:1000")])

    func run(_ context: Context) throws {
        let owner = try context.invocation.required(Self.owner).withoutSurroundingBlanks
        try context.connect().adopt(owner: owner)
        try context.reportDone("The keys of \(owner) belong to its present account.")
    }
}
