import CommandKit
import KeystoreAPI
import KeystoreClient

struct WatchCommand: Subcommand {
    let declaration: Command = Command(
        "watch", summary: "Print a line for each change to your keys, until interrupted",
        discussion: ["A line has made, changed, renamed-from, renamed-to or deleted, and then the alias."],
        options: [.prefix], examples: [Example("Follow the SSH keys", "keystorectl watch --prefix ssh/")])

    func run(_ context: Context) throws {
        let watch = try context.connect().watchKeys(prefix: context.invocation[.prefix])
        if !context.wantsJSON { Keystorectl.program.tell("watching for changes") }
        while true {
            let change = try watch.next()
            try context.report(change, rows: [[change.kind.rawValue.dashed, change.alias]])
        }
    }
}
