/// The uses of keys that are yet to be told. However many there are, it holds a few and gives out one a second.
struct UseNotices {
    struct Notice: Equatable {
        let wording: Wording
        var count: Int = 1
        /// Uses by others, for which there was no room.
        var others: Int = 0

        /// The daemon also merges notices for a prompter that is behind, so a count is a lower bound.
        var lines: [Phrase] {
            var counts: [Phrase] = count > 1 ? ["At least \(count) times."] : []
            if others > 0 { counts.append("There were other uses too: see keystorectl audit.") }
            // After the first line, since the last may be the caller's.
            return wording.lines.prefix(1) + counts + wording.lines.dropFirst()
        }
    }

    static let limit: Int = 8
    private static let interval: Duration = .seconds(1)

    private var waiting: [Notice] = []
    private var earliest: Duration = .zero

    /// When `take` will next give one. Nil if none waits.
    var due: Duration? { waiting.isEmpty ? nil : earliest }

    mutating func add(_ wording: Wording) {
        if let index = waiting.firstIndex(where: { $0.wording == wording }) {
            waiting[index].count += 1
        } else if waiting.count < Self.limit {
            waiting.append(Notice(wording: wording))
        } else {
            waiting[Self.limit - 1].others += 1
        }
    }

    mutating func take(at now: Duration) -> Notice? {
        guard let due, due <= now else { return nil }
        earliest = now + Self.interval
        return waiting.removeFirst()
    }
}
