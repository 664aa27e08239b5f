import KeystoreAPI
import KeystorePOSIX

/// Records what happens to keys and passcodes, in the store and in the journal.
///
/// Each owner has an allowance and a ring for each kind of event, so a flood costs little disk and pushes out nothing
/// but its own kind of the flooder's own. What exceeds the allowance is counted, and recorded as one event.
final class Audit: Sendable {
    enum Kind: String, Sendable {
        /// Locks, unlocks, and guesses at or changes of the passcode.
        case passcode
        case key
        /// A use of a gated key.
        case use
        /// A use for which the user was asked.
        case approval
        case refusal
    }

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
    private static let patience: Duration = .milliseconds(250)

    private let store: Store
    private let host: Host
    private let state: Guarded<State> = Guarded(State())

    init(store: Store, host: Host) {
        self.store = store
        self.host = host
    }

    /// Runs `body`, and records a refusal, or a success if `kind` then gives one. Other failures are not events.
    func watch<Result>(
        _ operation: String, _ alias: Alias?, for request: Request, kind: @autoclosure () -> Kind?,
        _ body: () throws -> Result
    ) throws -> Result {
        do {
            let result: Result = try body()
            if let kind = kind() { record(kind, operation, alias, "ok", for: request) }
            return result
        } catch let error as KeystoreError where error.isRefusal {
            var request: Request = request
            // Nobody gets to write in a log that is not theirs by being refused.
            if case .permissionDenied = error { request.owner = request.caller.owner }
            let name: Substring = error.wire.name.split(separator: ".").last ?? ""
            record(error.isWrongGuess ? .passcode : .refusal, operation, alias, String(name), for: request)
            throw error
        }
    }

    func record(_ kind: Kind, _ operation: String, _ alias: Alias?, _ outcome: String, for request: Request) {
        let caller: Owner? = request.caller.owner == request.owner ? nil : request.caller.owner
        let isIdle = store.backlog.isEmpty
        record(kind, operation, alias, outcome, of: request.owner, by: caller)
        if isIdle { store.backlog.finish(by: Clocks.monotonic + Self.patience) }
    }

    /// Never waits for the store.
    func record(
        _ kind: Kind, _ operation: String, _ alias: Alias?, _ outcome: String, of owner: Owner, by caller: Owner?
    ) {
        let source: Source = Source(owner: owner, kind: kind)
        guard let suppressed = admit(source) else { return }
        write(summaryOf: suppressed, source)
        let event: Event = Event(
            time: host.time.wall, owner: owner.description, operation: operation, alias: alias?.description,
            outcome: outcome, caller: caller?.description)
        write(event, source)
    }

    /// Records the counts that are waiting, for those sources whose allowance has room for that or, if `finally`, all.
    /// It returns once every event so far is in the store.
    func flush(finally: Bool = false) {
        let now: Duration = host.time.sinceBoot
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
        store.backlog.finish()
    }

    /// Nil if the event is suppressed, and otherwise how many were since the last one.
    private func admit(_ source: Source) -> Int? {
        let now: Duration = host.time.sinceBoot
        let account: Source = Source(owner: source.owner.account, kind: source.kind)
        return state.withLock { state in
            if state.owners[source] == nil, state.owners.count % 1024 == 1023 {
                state.owners = state.owners.filter { $0.value.fullAt > now || $0.value.suppressed > 0 }
            }
            var own: Allowance = state.owners[source] ?? Allowance()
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
        let event: Event = Event(
            time: host.time.wall, owner: source.owner.description, operation: "suppressed", alias: nil,
            outcome: "\(count) \(source.kind.rawValue) events", caller: nil)
        write(event, source)
    }

    /// A full disk must not stop keys from working, so the journal's copy may be the only one.
    private func write(_ event: Event, _ source: Source) {
        host.journal.record(event)
        store.backlog.add { [store] in
            try? store.write(for: source.owner, durably: false) {
                try $0.append(event, kind: source.kind, of: source.owner)
            }
        }
    }
}

extension KeystoreError {
    fileprivate var isWrongGuess: Bool {
        switch self {
        case .wrongPin, .wrongPasscode: true
        default: false
        }
    }

    /// A gate or a credential said no.
    fileprivate var isRefusal: Bool {
        switch self {
        case .permissionDenied, .wrongPurpose, .keyInvalidated, .keyNotValidNow, .keyUsedUp, .platformStateChanged,
            .leaseExpired, .leaseRejected, .deviceLocked, .pinRequired, .wrongPin, .throttled, .authenticationRequired,
            .authenticationFailed, .wrongPasscode, .passcodeBlocked, .wrongRecoveryCode, .credentialRejected,
            .unsealFailed:
            true
        default: false
        }
    }
}
