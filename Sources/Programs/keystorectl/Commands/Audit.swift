import CommandKit
import KeystoreAPI
import KeystoreClient
import KeystoreJSON
import KeystorePOSIX
import KeystoreText

struct AuditCommand: Subcommand {
    private static let limit: Option = Option("limit", value: "N", summary: "Show at most this many, up to 1000")
    private static let alias: Option = Option(
        "alias", value: "ALIAS", summary: "Show only the events that name this key")
    private static let since: Option = Option(
        "since", value: "TIME", summary: "Show only the events from this time on, or of the last 90s, 5m or 2h")

    let declaration: Command = Command(
        "audit", summary: "Show what was done with your keys and passcode, newest first",
        discussion: [
            "The log has changes, refusals, and the uses of keys that have a policy.",
            "PROGRAM is the name that the calling process gave itself, and its pid.",
        ],
        options: [limit, alias, since, .uid],
        examples: [
            Example("See the last ten events", "keystorectl audit --limit 10"),
            Example("See who used a key in the last day", "keystorectl audit --alias release --since 24h"),
        ])

    func run(_ context: Context) throws {
        let limit = try context.invocation.count(Self.limit)
        let uid = try context.uid
        let since = try context.invocation.value(
            Self.since, expected: "an RFC 3339 time, such as 2030-01-31T12:00:00Z, or a duration, such as 2h"
        ) { Timestamp.parse($0) ?? TimeSpan.parse($0).map { Clocks.wall - $0 } }
        let events = try context.connect().events(
            limit: limit, alias: context.invocation[Self.alias], since: since, uid: uid)
        let heading = ["TIME", "OWNER", "OPERATION", "OUTCOME", "CALLER", "PROGRAM", "KEY"]
        try context.report(JSON(["events": events]), rows: events.isEmpty ? [] : [heading] + events.map(row))
        if events.isEmpty, !context.wantsJSON { Keystorectl.program.tell("there are no events") }
    }

    /// The alias comes last, so that blanks in it cannot pass for further columns.
    private func row(of event: Event) -> [String] {
        [
            Timestamp.format(event.time), event.owner, event.operation, event.outcome, event.caller ?? "-",
            program(of: event), (event.alias ?? "-") + (event.newAlias.map { " -> \($0)" } ?? ""),
        ]
    }

    /// A process may put blanks in its name, so those are escaped.
    private func program(of event: Event) -> String {
        guard let name = event.program, let pid = event.pid else { return "-" }
        return name.unicodeScalars.map {
            $0.properties.isWhitespace ? "\\u{\(String($0.value, radix: 16))}" : String($0)
        }
        .joined() + "[\(pid)]"
    }
}
