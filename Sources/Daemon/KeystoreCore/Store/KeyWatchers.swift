import KeystoreAPI

/// The callers who want to hear of changes to their keys.
final class KeyWatchers: Sendable {
    private struct Watcher {
        let prefix: String
        let news: Subscription<KeyChange>
    }

    /// Nil once the store has closed.
    private let state: RankedLock<[Owner: [Watcher]]?> = RankedLock(.keyWatchers, [:])

    var owners: [Owner] { state.withLock { Array(($0 ?? [:]).keys) } }

    /// Registers a watcher for as long as `body` runs.
    func watch(_ owner: Owner, under prefix: String, _ body: (Subscription<KeyChange>) throws -> Void) throws {
        let news = try Subscription<KeyChange>()
        try state.withLock { watchers in
            guard watchers != nil else { throw Problem.closed }
            watchers?[owner, default: []].append(Watcher(prefix: prefix, news: news))
        }
        defer {
            state.withLock { watchers in
                let others = watchers?[owner]?.filter { $0.news !== news } ?? []
                watchers?[owner] = others.isEmpty ? nil : others
            }
        }
        try body(news)
    }

    /// It never waits for a reader. One that is too far behind loses its watch, so that no gap goes unseen.
    func tell(_ kind: KeyChange.Kind, _ name: RecordName) {
        let change = KeyChange(alias: name.alias.description, kind: kind)
        for watcher in state.withLock({ $0?[name.owner] ?? [] }) where name.alias.starts(with: watcher.prefix) {
            guard watcher.news.backlog >= Limits.unreadChanges else {
                watcher.news.send(change)
                continue
            }
            watcher.news.close(with: .limitExceeded(what: "unread changes to keys", limit: Limits.unreadChanges))
        }
    }

    func close() {
        for watcher in state.withLock({ $0.take() ?? [:] }).values.joined() { watcher.news.close() }
    }
}
