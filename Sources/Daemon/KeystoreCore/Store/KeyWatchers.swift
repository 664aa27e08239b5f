import KeystoreAPI

/// The callers who want to hear of changes to their keys.
final class KeyWatchers: Sendable {
    private struct Watcher {
        let prefix: String
        let news: Subscription<KeyChange>
    }

    /// Forgetting a stamp only makes its holder list again.
    private static let mostStamps: Int = 4096

    /// Nil once the store has closed.
    private let state: RankedLock<[Owner: [Watcher]]?> = RankedLock(.keyWatchers, [:])
    private let stamps: RankedLock<[Owner: UInt64]> = RankedLock(.keyWatchers, [:])

    var owners: Set<Owner> { Set(state.withLock { Array(($0 ?? [:]).keys) } + stamps.withLock { Array($0.keys) }) }

    /// A number that stays the same until one of the owner's keys changes. It is random, so it tells nothing of other
    /// owners, and none outlives its store.
    func stamp(of owner: Owner) -> UInt64 {
        stamps.withLock { stamps in
            if let stamp = stamps[owner] { return stamp }
            if stamps.count >= Self.mostStamps { stamps = [:] }
            let stamp = UInt64.random(in: .min ... .max)
            stamps[owner] = stamp
            return stamp
        }
    }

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
        stamps.withLock { $0[name.owner] = nil }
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
