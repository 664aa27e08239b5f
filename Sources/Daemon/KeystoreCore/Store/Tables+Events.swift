import KeystoreAPI
import KeystoreDatabase

/// The table `events`: a ring for each owner and kind of event, inside a larger one for each account.
extension Tables {
    func append(_ event: Event, kind: Audit.Kind, of owner: Owner) throws {
        let account = owner.account.description
        try database.execute(
            """
            INSERT INTO events VALUES (NULL, \(account), \(kind.rawValue), \(event.time), \(event.owner), \(event.operation),
                \(event.alias), \(event.outcome), \(event.caller), \(event.program), \(event.pid), \(event.newAlias))
            """)
        let ofAccount: SQL = "account = \(account) AND kind = \(kind.rawValue)"
        let rings: [(SQL, Int)] = [
            ("\(ofAccount) AND owner = \(event.owner)", Limits.eventsKept),
            (ofAccount, Limits.eventsKept * Limits.shareDivisor),
        ]
        for (ring, size) in rings {
            try database.execute(
                """
                DELETE FROM events WHERE \(ring)
                    AND id <= (SELECT id FROM events WHERE \(ring) ORDER BY id DESC LIMIT 1 OFFSET \(size))
                """)
        }
    }

    /// Newest first. Units have no user, so their events are listed with root's. A rename is an event of both its aliases.
    func events(of uid: UInt32, about alias: Alias?, since: Int?, limit: Int) throws -> [Event] {
        let own: SQL = "account = \(Owner.user(uid).description)"
        let accounts = uid == 0 ? "\(own) OR (account > 'unit:' AND account < 'unit;')" : own
        let aliases: SQL = alias.map { "\($0.description) IN (alias, new_alias)" } ?? "1"
        return try database.rows(
            """
            SELECT time, owner, operation, alias, outcome, caller, program, pid, new_alias FROM events
            WHERE (\(accounts)) AND \(aliases) AND time >= \(since ?? .min) ORDER BY id DESC LIMIT \(limit)
            """
        ).map { row in
            var event = Event(
                time: row.integer(0) ?? 0, owner: row.text(1) ?? "", operation: row.text(2) ?? "", alias: row.text(3),
                outcome: row.text(4) ?? "", caller: row.text(5))
            event.program = row.text(6)
            event.pid = row.integer(7)
            event.newAlias = row.text(8)
            return event
        }
    }

    /// For a uid that may be given to someone else.
    func deleteEvents(of account: Owner) throws {
        try database.execute("DELETE FROM events WHERE account = \(account.description)")
    }
}
