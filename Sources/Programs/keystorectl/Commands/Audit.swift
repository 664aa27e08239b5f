import CommandKit
import KeystoreAPI
import KeystoreClient
import KeystoreJSON
import KeystoreText

struct AuditCommand: Subcommand {
    private static let limit: Option = Option("limit", value: "N", summary: "Show at most this many, up to 1000")

    let declaration: Command = Command(
        "audit", summary: "Show what was done with your keys and passcode, newest first",
        discussion: ["The log has changes, refusals, and the uses of keys that have a policy."],
        options: [limit, .uid], examples: [Example("See the last ten events", "keystorectl audit --limit 10")])

    func run(_ context: Context) throws {
        let limit = try context.invocation.count(Self.limit)
        let uid = try context.uid
        let events = try context.connect().events(limit: limit, uid: uid)
        let heading = ["TIME", "OWNER", "OPERATION", "OUTCOME", "CALLER", "KEY"]
        try context.report(JSON(["events": events]), rows: events.isEmpty ? [] : [heading] + events.map(row))
        if events.isEmpty, !context.wantsJSON { Keystorectl.program.tell("there are no events") }
    }

    /// The alias comes last, so that blanks in it cannot pass for further columns.
    private func row(of event: Event) -> [String] {
        [
            Timestamp.format(event.time), event.owner, event.operation, event.outcome, event.caller ?? "-",
            event.alias ?? "-",
        ]
    }
}
