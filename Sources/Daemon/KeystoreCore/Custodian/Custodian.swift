import KeystoreAPI

/// Holds an open store's keys for their owners. Every request takes one path through it: find the caller's key, let
/// `Gate` decide, open the key's record, and have its engine operate.
package final class Custodian: Sendable {
    let store: Store
    let backend: BackendKind
    let chip: (any Chip)?
    let maxKeys: Int

    init(store: Store, backend: BackendKind, chip: (any Chip)?, maxKeys: Int) {
        (self.store, self.backend, self.chip, self.maxKeys) = (store, backend, chip, maxKeys)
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

    func close() {
        store.close()
        chip?.close()
    }
}
