import KeystoreAPI
import KeystoreCryptography
import KeystoreJSON
import KeystoreLease
import KeystorePOSIX
import KeystoreText

/// Renews leases and counts their time. The store holds live ones only, so one that was seen expired stays so,
/// whatever the clock does next.
/// Whoever manages the keys may ask, since only an issuer's signature renews one.
package final class Leases: Sendable {
    /// A use saves the record unless that was done this recently, which bounds what a power cut gives back.
    private static let useMilliseconds: Int = 1000
    private static let nonceMilliseconds: Int = 86_400_000

    private struct Begun {
        let name: LeaseName
        let nonce: String
        let start: Moment
    }

    private struct State {
        /// By account, oldest first.
        var begun: [Owner: [Begun]] = [:]
        var hasSaver: Bool = false
        var isClosed: Bool = false
    }

    private let store: OpenStore
    private let audit: Audit
    private let time: any TimeSource
    private let saveInterval: Duration
    private let state: RankedMonitor<State> = RankedMonitor(.leases, State())

    init(store: OpenStore, audit: Audit, time: any TimeSource, saveInterval: Duration = .seconds(60)) {
        self.store = store
        self.audit = audit
        self.time = time
        self.saveInterval = saveInterval
    }

    /// Returns a nonce. An owner's oldest makes way for its newest.
    package func begin(_ request: BeginLeaseRequest, in call: Call) throws -> String {
        let terms = request.terms
        let owner = request.owner ?? call.caller.owner
        try Gate.checkManagement(by: call.caller, of: owner)
        _ = try terms.checkedIssuer(as: "terms")
        let new = try Begun(name: LeaseName(terms, of: owner), nonce: Random.bytes(32).hex, start: Moment(time))
        try state.change { state in
            var begun = state.begun[owner.account, default: []].filter {
                new.start.millisecondsSinceBoot - $0.start.millisecondsSinceBoot < Self.nonceMilliseconds
            }
            let own = begun.indices.filter { begun[$0].name.owner == owner }
            let limit = Limits.leases * Limits.shareDivisor
            if own.count >= Limits.leases || begun.count >= limit {
                guard let oldest = own.first else {
                    throw KeystoreError.limitExceeded(what: "leases begun by \(owner.account)", limit: limit)
                }
                begun.remove(at: oldest)
            }
            state.begun[owner.account] = begun + [new]
        }
        return new.nonce
    }

    /// Returns the seconds left. The new lease replaces the old one, even if it is shorter.
    package func renew(_ request: RenewLeaseRequest, in call: Call) throws -> Int {
        let owner = request.owner ?? call.caller.owner
        return try audit.recordingOutcome(of: Audit.Subject(.renewLease, nil, of: owner, by: call.caller)) {
            try Gate.checkManagement(by: call.caller, of: owner)
            return try renew(request.terms, with: request.lease, for: owner)
        }
    }

    private func renew(_ terms: LeaseTerms, with text: String, for owner: Owner) throws -> Int {
        let name = try LeaseName(terms, of: owner)
        let lease: Lease
        do {
            lease = try Lease(verifying: text, from: terms.checkedIssuer(as: "terms"), subject: terms.subject)
        } catch let rejection as Rejection {
            throw KeystoreError.leaseRejected(reason: rejection.description)
        }
        return try store.write(for: owner) { tables in
            let begun = state.read { state in
                state.begun[owner.account]?.first { $0.name == name && $0.nonce.isIdentical(to: lease.nonce) }
            }
            guard let begun else {
                throw KeystoreError.leaseRejected(
                    reason: "its nonce is used, replaced, or not from this owner's BeginLease")
            }
            guard
                let record = LeaseRecord(lasting: lease.seconds, from: begun.start).advanced(
                    to: Moment(time))
            else { throw KeystoreError.leaseRejected(reason: "it ran out before it came") }
            if (try? tables.checkRoom(for: name)) == nil {
                // Those that have expired since they were last saved make room.
                try advance(tables.leaseNames(of: owner.account), in: tables)
                try tables.checkRoom(for: name)
            }
            try tables.save(record, as: name)
            try startSaving()
            tables.afterCommit { self.spend(begun) }
            return record.secondsLeft
        }
    }

    /// 0 if it has expired. For a use, failing to save the time is an error.
    func secondsLeft(of terms: LeaseTerms, for owner: Owner, isUse: Bool) throws -> Int {
        let name = try LeaseName(terms, of: owner)
        let (stored, now) = try store.read(for: owner) { (try $0.lease(name), Moment(time)) }
        guard let stored else { return 0 }
        if let record = stored.advanced(to: now) {
            let isFresh =
                now.bootID == stored.saved.bootID && now.wall - stored.saved.wall <= 1
                && now.millisecondsSinceBoot - stored.saved.millisecondsSinceBoot < Self.useMilliseconds
            if isFresh || !isUse { return record.secondsLeft }
            return try store.write(for: owner) { try advance([name], in: $0) }.first ?? 0
        }
        return (try? store.write(for: owner) { try advance([name], in: $0) })?.first ?? 0
    }

    /// Saves the time of an account's leases, or with nil of all. If that fails, the next use does it or is refused.
    func save(of account: Owner?) {
        guard state.read(\.hasSaver) else { return }
        try? store.write(for: account ?? .user(0)) { tables in
            guard try advance(tables.leaseNames(of: account), in: tables).isEmpty, account == nil else { return }
            tables.afterCommit { self.state.change { $0.hasSaver = false } }
        }
    }

    /// Goes on counting the leases that the store has.
    func resume() {
        try? store.read(for: .user(0)) { if try !$0.leaseNames(of: nil).isEmpty { try startSaving() } }
        save(of: nil)
    }

    func close() {
        save(of: nil)
        state.change { $0.isClosed = true }
    }

    /// Brings records up to now, deletes those that have expired, and returns the others' seconds left.
    @discardableResult
    private func advance(_ names: [LeaseName], in tables: Tables) throws -> [Int] {
        let now = Moment(time)
        return try names.compactMap { name in
            let record = try tables.lease(name)?.advanced(to: now)
            try tables.save(record, as: name)
            return record?.secondsLeft
        }
    }

    /// Earlier nonces for the same terms go too, so that an older lease cannot replace a newer one.
    private func spend(_ spent: Begun) {
        state.change { state in
            let begun = state.begun[spent.name.owner.account] ?? []
            let end = begun.firstIndex { $0.nonce == spent.nonce }.map { $0 + 1 } ?? 0
            let rest = begun[..<end].filter { $0.name != spent.name } + begun[end...]
            state.begun[spent.name.owner.account] = rest.isEmpty ? nil : rest
        }
    }

    /// The thread lasts only while there are leases, so that an idle daemon without any never wakes.
    private func startSaving() throws {
        try state.change { state in
            guard !state.hasSaver else { return }
            try Threads.spawn {
                while self.state.wait(
                    until: Clocks.monotonic + self.saveInterval, for: { $0.isClosed || !$0.hasSaver ? true : nil })
                    == nil
                {
                    self.save(of: nil)
                }
            }
            state.hasSaver = true
        }
    }
}
