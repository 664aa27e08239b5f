import KeystoreAPI

/// The records that were used last, and their keys once opened, so that a busy key costs no disk and no decryption.
///
/// Records enter and leave only while the store's lock is held, so the cache never disagrees with the store.
final class RecordCache: Sendable {
    private static let capacity: Int = 1024
    /// A larger secret is read anew each time.
    private static let largestSecret: Int = 4096

    /// A class, so that a lookup copies no record. It never leaves the lock.
    private final class Entry {
        let record: GatedRecord
        var openKey: (any OpenKey)?
        var lastUse: UInt64

        init(record: GatedRecord, openKey: (any OpenKey)?, lastUse: UInt64) {
            self.record = record
            self.openKey = openKey
            self.lastUse = lastUse
        }
    }

    private struct State {
        var entries: [RecordID: Entry] = [:]
        var ids: [RecordName: RecordID] = [:]
        var uses: UInt64 = 0

        mutating func use(_ id: RecordID) -> GatedRecord? {
            guard let entry = entries[id] else { return nil }
            uses += 1
            entry.lastUse = uses
            return entry.record
        }

        func entry(for permit: Permit) -> Entry? {
            entries[permit.record].flatMap { $0.record.revision == permit.revision ? $0 : nil }
        }

        @discardableResult
        mutating func remove(_ id: RecordID) -> Entry? {
            guard let entry = entries.removeValue(forKey: id) else { return nil }
            if ids[entry.record.name] == id { ids[entry.record.name] = nil }
            return entry
        }
    }

    private let state: RankedLock<State> = RankedLock(.recordCache, State())

    func record(_ name: RecordName) -> GatedRecord? {
        state.withLock { state in state.ids[name].flatMap { state.use($0) } }
    }

    func record(_ id: RecordID) -> GatedRecord? { state.withLock { $0.use(id) } }

    /// A record that is there already is replaced, and its key stays open unless its policy has changed.
    func insert(_ record: GatedRecord) {
        if case .secret(let secret) = record.facts.content,
            record.payload.count + record.previous.count + secret.label.utf8.count + secret.attributes.size
                > Self.largestSecret
        {
            return remove(record.id)
        }
        state.withLock { state in
            let earlier = state.remove(record.id).flatMap { $0.record.revision == record.revision ? $0 : nil }
            if state.entries.count >= Self.capacity,
                let oldest = state.entries.min(by: { $0.value.lastUse < $1.value.lastUse })
            {
                state.remove(oldest.key)
            }
            state.entries[record.id] = Entry(record: record, openKey: earlier?.openKey, lastUse: state.uses)
            state.ids[record.name] = record.id
        }
    }

    /// Replaces a cached record with what `load` gives.
    func refresh(_ id: RecordID, load: () -> GatedRecord?) {
        guard record(id) != nil else { return }
        if let record = load() { insert(record) } else { remove(id) }
    }

    func remove(_ id: RecordID) { state.withLock { _ = $0.remove(id) } }

    func removeAll() { state.withLock { $0 = State() } }

    func openKey(_ permit: Permit) -> (any OpenKey)? {
        permit.staysOpen ? state.withLock { $0.entry(for: permit)?.openKey } : nil
    }

    /// Keeps an open key if the permit allows that and its record is still here, under that policy. If another thread was first, returns
    /// that one's.
    func keep(_ key: any OpenKey, _ permit: Permit) -> any OpenKey {
        guard permit.staysOpen else { return key }
        return state.withLock { state in
            guard let entry = state.entry(for: permit) else { return key }
            let kept = entry.openKey ?? key
            entry.openKey = kept
            return kept
        }
    }

    /// Releases open keys before it returns, and keeps their records.
    func closeKeys(where isClosed: (GatedRecord) -> Bool) {
        state.withLock { state in
            for entry in state.entries.values where isClosed(entry.record) { entry.openKey = nil }
        }
    }
}
