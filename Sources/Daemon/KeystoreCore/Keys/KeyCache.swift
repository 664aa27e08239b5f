import KeystorePOSIX

/// The records that were used last, and their keys once opened, so that a busy key costs no disk and no decryption.
///
/// Records enter and leave only while the store's lock is held, so the cache never disagrees with the store.
final class KeyCache: Sendable {
    private static let capacity: Int = 1024

    private struct Entry {
        var record: KeyRecord
        var opened: (any OpenKey)?
        var lastUse: UInt64
    }

    private struct State {
        var entries: [KeyName: Entry] = [:]
        var uses: UInt64 = 0
    }

    private let state: Guarded<State> = Guarded(State())

    func record(_ name: KeyName) -> KeyRecord? {
        state.withLock { state in
            guard let index = state.entries.index(forKey: name) else { return nil }
            state.uses += 1
            state.entries.values[index].lastUse = state.uses
            return state.entries.values[index].record
        }
    }

    func insert(_ record: KeyRecord) {
        state.withLock { state in
            if state.entries.count >= Self.capacity {
                let oldest: KeyName? = state.entries.min { $0.value.lastUse < $1.value.lastUse }?.key
                if let oldest { state.entries[oldest] = nil }
            }
            state.entries[record.name] = Entry(record: record, lastUse: state.uses)
        }
    }

    /// Replaces a cached record with what `load` gives, and keeps its key open.
    func refresh(_ name: KeyName, load: () -> KeyRecord?) {
        guard record(name) != nil else { return }
        guard let record = load() else { return remove(name) }
        state.withLock { $0.entries[name]?.record = record }
    }

    /// Releases opened keys before it returns, and keeps their records.
    func closeKeys(where isClosed: (KeyRecord) -> Bool) {
        state.withLock { state in
            for name in state.entries.filter({ isClosed($0.value.record) }).map(\.key) {
                state.entries[name]?.opened = nil
            }
        }
    }

    func remove(_ name: KeyName) { state.withLock { $0.entries[name] = nil } }

    func removeAll() { state.withLock { $0.entries = [:] } }

    func opened(_ record: KeyRecord) -> (any OpenKey)? {
        state.withLock { state in
            state.entries[record.name].flatMap { $0.record.facts.areOfSameKey(as: record.facts) ? $0.opened : nil }
        }
    }

    /// Keeps an opened key, unless its record has gone meanwhile. If another thread was first, returns that one's.
    func keep(_ key: any OpenKey, for record: KeyRecord) -> any OpenKey {
        state.withLock { state in
            guard let entry = state.entries[record.name], entry.record.facts.areOfSameKey(as: record.facts) else {
                return key
            }
            state.entries[record.name]?.opened = entry.opened ?? key
            return entry.opened ?? key
        }
    }
}
