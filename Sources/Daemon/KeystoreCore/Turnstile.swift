import KeystorePOSIX

/// Lets one thread through at a time for each key, and no more than `capacity` in all.
final class Turnstile<Key: Hashable & Sendable>: Sendable {
    private let capacity: Int
    private let state: Monitor<(inside: Set<Key>, line: [Key])> = Monitor(([], []))

    init(capacity: Int = .max) { self.capacity = capacity }

    func pass<Result>(as key: Key, _ body: () throws -> Result) rethrows -> Result {
        // A key has one place in the line however many threads it brings, so keys take turns.
        state.wait { state -> Void? in
            guard !state.inside.contains(key) else { return nil }
            if !state.line.contains(key) { state.line.append(key) }
            guard state.line.prefix(capacity - state.inside.count).contains(key) else { return nil }
            state.line.removeAll { $0 == key }
            state.inside.insert(key)
            return ()
        }
        defer { state.change { _ = $0.inside.remove(key) } }
        return try body()
    }
}
