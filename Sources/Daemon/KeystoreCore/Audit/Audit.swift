import KeystoreAPI
import KeystorePOSIX

/// Records what happens to keys and passcodes, in the store and in the journal.
///
/// Each owner has an allowance and a ring for each kind of event, so a flood costs little disk and pushes out nothing
/// but its own kind of the flooder's own. What exceeds the allowance is counted, and recorded as one event.
final class Audit: Sendable {
    private struct Source: Hashable {
        let owner: Owner
        let kind: Kind
    }

    /// A token bucket that gains one event a second.
    private struct Allowance {
        /// When it will be full again.
        var fullAt: Duration = .zero
        var suppressed: Int = 0

        mutating func take(at now: Duration, burst: Int) -> Bool {
            guard fullAt - now < .seconds(burst) else { return false }
            fullAt = max(fullAt, now) + .seconds(1)
            return true
        }
    }

    private struct State {
        var owners: [Source: Allowance] = [:]
        /// A user can pose as any number of apps, so all of them together have an allowance too.
        var apps: [Source: Allowance] = [:]
    }

    /// How long a call waits for its event to be stored. A result that a busy store held up could arrive behind a lock.
    private static let timeout: Duration = .milliseconds(250)

    private let store: OpenStore
    private let time: any TimeSource
    private let journal: any Journal
    private let state: RankedLock<State> = RankedLock(.audit, State())

    init(store: OpenStore, time: any TimeSource, journal: any Journal) {
        self.store = store
        self.time = time
        self.journal = journal
    }

    /// Runs `body`, and records its success or its refusal.
    func recordingOutcome<Result>(of subject: Subject, _ body: () throws -> Result) throws -> Result {
        let result = try recordingRefusal(of: subject, body)
        recordSuccess(of: subject)
        return result
    }

    /// Runs `body`, and records a refusal. Other failures are not events.
    func recordingRefusal<Result>(of subject: Subject, _ body: () throws -> Result) throws -> Result {
        do {
            return try body()
        } catch let error as KeystoreError {
            guard let kind = Self.kind(ofFailure: error) else { throw error }
            var subject = subject
            // Nobody gets to write in a log that is not theirs by being refused.
            if case .permissionDenied = error { subject.owner = subject.caller.owner }
            record(subject, as: kind, String(error.wire.name.split(separator: ".").last ?? ""))
            throw error
        }
    }

    func recordSuccess(of subject: Subject) { record(subject, as: subject.action.kind, "ok") }

    func recordUse(_ subject: Subject, _ operation: Operation, of used: GatedRecord, after attempt: Attempt?) {
        guard let kind = Self.kind(ofUse: operation, of: used, by: subject.caller, after: attempt) else { return }
        record(subject, as: kind, "ok")
    }

    /// Records a success without ever waiting for the store. `caller` is nil if the machine did it.
    func note(_ action: Action, of owner: Owner, by caller: Caller?) {
        record(event(action, nil, of: owner, by: caller, "ok"), from: Source(owner: owner, kind: action.kind))
    }

    private func record(_ subject: Subject, as kind: Kind, _ outcome: String) {
        let isIdle = store.writeQueue.isEmpty
        var event = event(subject.action, subject.alias, of: subject.owner, by: subject.caller, outcome)
        event.newAlias = subject.newAlias?.description
        record(event, from: Source(owner: subject.owner, kind: kind))
        // Apps read their secrets all day, and need not wait for each event.
        if isIdle, kind != .read || subject.caller.owner != subject.owner {
            store.writeQueue.finish(by: Clocks.monotonic + Self.timeout)
        }
    }

    private func event(_ action: Action, _ alias: Alias?, of owner: Owner, by caller: Caller?, _ outcome: String)
        -> Event
    {
        var event = Event(
            time: time.wall, owner: owner.description, operation: action.rawValue, alias: alias?.description,
            outcome: outcome, caller: caller?.owner == owner ? nil : caller?.owner.description)
        event.program = caller?.process?.chosenName
        event.pid = caller?.process.map { Int($0.pid) }
        return event
    }

    private func record(_ event: Event, from source: Source) {
        guard let suppressed = admit(source) else { return }
        write(summaryOf: suppressed, source)
        write(event, source)
    }

    /// Records the counts that are waiting, for those sources whose allowance has room for that or, if `finally`, all.
    /// It returns once every event so far is in the store.
    func flush(finally: Bool = false) {
        let now = time.sinceBoot
        let waiting: [(Source, Int)] = state.withLock { state in
            state.owners.filter { $0.value.suppressed > 0 }.compactMap { source, allowance in
                // One more than the burst, so that a count is listed even while the flood lasts.
                guard state.owners[source]?.take(at: now, burst: Limits.eventBurst + 2) == true || finally else {
                    return nil
                }
                state.owners[source]?.suppressed = 0
                return (source, allowance.suppressed)
            }
        }
        for (source, count) in waiting { write(summaryOf: count, source) }
        store.writeQueue.finish()
    }

    /// Nil if the event is suppressed, and otherwise how many were since the last one.
    private func admit(_ source: Source) -> Int? {
        let now = time.sinceBoot
        let account = Source(owner: source.owner.account, kind: source.kind)
        return state.withLock { state in
            if state.owners[source] == nil, state.owners.count % 1024 == 1023 {
                state.owners = state.owners.filter { $0.value.fullAt > now || $0.value.suppressed > 0 }
            }
            var own = state.owners[source] ?? Allowance()
            guard own.take(at: now, burst: Limits.eventBurst) else {
                state.owners[source]?.suppressed += 1
                return nil
            }
            guard
                source == account
                    || state.apps[account, default: Allowance()].take(
                        at: now, burst: Limits.eventBurst * Limits.shareDivisor)
            else {
                state.owners[account, default: Allowance()].suppressed += 1
                return nil
            }
            state.owners[source] = Allowance(fullAt: own.fullAt)
            return own.suppressed
        }
    }

    private func write(summaryOf count: Int, _ source: Source) {
        guard count > 0 else { return }
        let event = Event(
            time: time.wall, owner: source.owner.description, operation: "suppressed", alias: nil,
            outcome: "\(count) \(source.kind.rawValue) events", caller: nil)
        write(event, source)
    }

    /// A full disk must not stop keys from working, so the journal's copy may be the only one.
    private func write(_ event: Event, _ source: Source) {
        journal.record(event)
        store.writeQueue.add { [store] in
            try? store.write(for: source.owner, durably: false) {
                try $0.append(event, kind: source.kind, of: source.owner)
            }
        }
    }
}
