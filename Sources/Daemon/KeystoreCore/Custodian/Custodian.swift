import KeystoreAPI

/// Holds an open store's keys for their owners. Every request takes one path through it: find the caller's key, let
/// `Gate` decide, open the key's record, have its engine operate, and audit.
///
/// Locks are taken in this order: `guessing`, the store's, and then any one of a user's, the cache's or the audit's.
package final class Custodian: Sendable {
    let store: Store
    let chip: (any Chip)?
    let settings: Settings
    let host: Host
    let audit: Audit
    let guards: Guards
    let leases: Leases
    let users: Users
    let accounts: UIDClaims
    /// One guess at a time for each passcode and PIN, so that parallel guesses gain nothing.
    let guessing: Turnstile<GuardHolder> = Turnstile()

    init(store: Store, chip: (any Chip)?, seats: Seats, surroundings: StoreKeeper.Surroundings) throws {
        (self.store, self.chip, self.settings, self.host) = (store, chip, surroundings.settings, surroundings.host)
        accounts = try UIDClaims(in: store, directory: host.accounts)
        audit = Audit(store: store, host: host)
        guards = Guards(store: store, chip: chip, settings: settings, host: host, costs: surroundings.guardCosts)
        leases = Leases(store: store, time: host.time)
        users = try Users(store: store, chip: chip, audit: audit, leases: leases, seats: seats, time: host.time)
    }

    /// The best first.
    private var engines: [(level: SecurityLevel, engine: any Engine)] {
        (chip.map { [(.tpm, $0)] } ?? []) + [(.software, SoftwareEngine())]
    }

    var algorithms: [Algorithm: [SecurityLevel]] {
        engines.reduce(into: [:]) { levels, entry in
            for algorithm in entry.engine.algorithms { levels[algorithm, default: []].append(entry.level) }
        }
    }

    /// The engine of `level`, or with nil the best one that has the algorithm.
    func engine(for algorithm: Algorithm, at level: SecurityLevel?) throws -> (level: SecurityLevel, engine: any Engine)
    {
        if let found = engines.first(where: {
            $0.level == level ?? $0.level && $0.engine.algorithms.contains(algorithm)
        }) {
            return found
        }
        let what: String = level.map { "\(algorithm) keys at the level \($0)" } ?? "\(algorithm) keys"
        throw KeystoreError.unsupported(what: "\(what) on this store; `keystorectl status` lists what it has")
    }

    /// Work that sends the TPM no command could otherwise be acknowledged under a device key that is already lost.
    func checkChipIsStillOurs() throws(KeystoreError) {
        if let chip, chip.probe() != nil, let loss = chip.loss { throw .backendUnavailable(reason: loss) }
    }

    /// Readies the store for changes, frees the NV indices that a crash left behind, and goes
    /// on counting leases.
    func recover() {
        do {
            try store.write(for: .user(0)) { _ in }
        } catch {
            host.journal.log("The store takes no changes for now. \(KeystoreError(error).problem)")
        }
        guards.collect()
        leases.resume()
    }

    /// Ends all prompts and watches.
    func dismissWaiters() {
        for user in users.all { user.dismiss() }
    }

    /// Returns the NV indices that the store has.
    func close() -> [[UInt8]] {
        dismissWaiters()
        leases.close()
        audit.flush(finally: true)
        defer { chip?.close() }
        return store.close()
    }
}
