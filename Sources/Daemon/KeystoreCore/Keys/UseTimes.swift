import KeystoreAPI
import KeystorePOSIX

/// When each record was last used.
///
/// A use changes only memory. If the store's time is then an hour behind, the write queue saves the new one, so a busy key
/// costs one unsynced write an hour and no call waits for it. A write that fails is tried again an hour later. Closing
/// saves the rest.
final class UseTimes: Sendable {
    private struct Entry {
        let name: RecordName
        var time: Int
        /// The time that the store has, or was last offered.
        var offered: Int
        var isSaved: Bool = false
    }

    private struct State {
        var entries: [RecordID: Entry] = [:]
        var due: Set<RecordID> = []
        /// Those that have left `due` for the write that is under way.
        var batch: Set<RecordID> = []
        var isSaving: Bool = false
        var lastSweep: Int
        let capacity: Int
        var room: Int

        /// Forgets the times that the store has to within an hour.
        mutating func trim() {
            entries = entries.filter { due.contains($0.key) || batch.contains($0.key) }
            room = 2 * entries.count + capacity
        }

        /// Keeps the table to the keys that were used lately.
        mutating func sweep(at now: Int) {
            lastSweep = now
            entries = entries.filter { !$0.value.isSaved || !UseTimes.areApart($0.value.time, now) }
            due.formUnion(entries.lazy.filter { !$0.value.isSaved }.map(\.key))
        }
    }

    private static let batchSize: Int = 128
    private static let precision: Int = 3600
    /// How long closing may take. What it leaves unsaved is no worse than after a crash.
    private static let closingTime: Duration = .seconds(2)

    private let store: OpenStore
    private let time: any TimeSource
    private let state: RankedLock<State>

    /// Past about `capacity` keys, it falls back on the store's times.
    init(store: OpenStore, time: any TimeSource, capacity: Int = 4096) {
        self.store = store
        self.time = time
        self.state = RankedLock(.useTimes, State(lastSweep: time.wall, capacity: capacity, room: capacity))
    }

    func lastUse(of record: GatedRecord) -> Int? {
        state.withLock { $0.entries[record.id]?.time } ?? record.lastUsed
    }

    func noteUse(of record: GatedRecord) {
        let now = time.wall
        let startsSaving = state.withLock { state in
            guard state.entries[record.id]?.time != now else { return false }
            if state.entries.count > state.room { state.trim() }
            let known = state.entries[record.id]?.offered ?? record.lastUsed
            let recent = known.flatMap { Self.areApart($0, now) ? nil : $0 }
            state.entries[record.id] = Entry(name: record.name, time: now, offered: recent ?? now)
            if recent == nil { state.due.insert(record.id) }
            if Self.areApart(state.lastSweep, now) { state.sweep(at: now) }
            guard !state.isSaving, !state.due.isEmpty else { return false }
            state.isSaving = true
            return true
        }
        if startsSaving { queueNext() }
    }

    func close() {
        let deadline = Clocks.monotonic + Self.closingTime
        let unsaved = state.withLock { state in
            defer { state.due = [] }
            return Array(state.due) + state.entries.keys
        }
        for start in stride(from: 0, to: unsaved.count, by: Self.batchSize) where Clocks.monotonic < deadline {
            save(unsaved[start...].prefix(Self.batchSize))
        }
    }

    /// The clock may also have been set back.
    private static func areApart(_ one: Int, _ other: Int) -> Bool { abs(one - other) >= precision }

    /// One batch a job, so that audit events neither wait behind many nor are crowded out of the queue.
    private func queueNext() {
        let isQueued = store.writeQueue.add { [self] in
            save(
                state.withLock { state in
                    state.batch = Set(state.due.prefix(Self.batchSize))
                    state.due.subtract(state.batch)
                    return state.batch
                })
            let goesOn = state.withLock { state in
                state.batch = []
                state.isSaving = !state.due.isEmpty
                return state.isSaving
            }
            if goesOn { queueNext() }
        }
        if !isQueued { state.withLock { $0.isSaving = false } }
    }

    private func save(_ ids: some Sequence<RecordID>) {
        let unsaved = state.withLock { state in
            ids.compactMap { id in state.entries[id].flatMap { $0.isSaved ? nil : (id: id, name: $0.name) } }
        }
        for (owner, records) in Dictionary(grouping: unsaved, by: \.name.owner) {
            try? store.write(for: owner, durably: false) { tables in
                for (id, name) in records { try save(id, named: name, in: tables) }
            }
        }
    }

    private func save(_ id: RecordID, named name: RecordName, in tables: Tables) throws {
        // It is read under the store's lock, so that an older time never overwrites a newer one.
        guard let time = state.withLock({ $0.entries[id]?.time }) else { return }
        try tables.save(lastUse: time, of: id, named: name)
        tables.afterCommit { [self] in
            state.withLock { state in
                let isLatest = state.entries[id]?.time == time
                state.entries[id]?.offered = time
                state.entries[id]?.isSaved = isLatest
            }
        }
    }
}
