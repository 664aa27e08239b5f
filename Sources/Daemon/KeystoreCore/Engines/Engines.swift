import KeystoreAPI

/// The engines of one store.
struct Engines: Sendable {
    let chip: (any Chip)?

    /// The levels at which each algorithm can be had, the best first.
    var algorithms: [Algorithm: [SecurityLevel]] {
        KeyType.allCases.reduce(into: [:]) { all, type in
            all[type.term] = KeyLevel.allCases.filter { engine(at: $0)?.has(type) ?? false }.map(\.term)
        }
    }

    /// The engine of `level`, or with nil the best one that has the type.
    func engine(for type: KeyType, at level: KeyLevel?) throws -> (level: KeyLevel, engine: any Engine) {
        for level in level.map({ [$0] }) ?? KeyLevel.allCases {
            if let engine = engine(at: level), engine.has(type) { return (level, engine) }
        }
        let what = level.map { "\(type) keys at the level \($0)" } ?? "\(type) keys"
        throw KeystoreError.unsupported(what: "\(what) on this store; `keystorectl status` lists what it has")
    }

    /// Work that sends the TPM no command could otherwise be acknowledged under a device key that is already lost.
    func checkChipIsStillOurs() throws(KeystoreError) {
        if let chip, chip.probe() != nil, let loss = chip.loss { throw .backendUnavailable(reason: loss) }
    }

    private func engine(at level: KeyLevel) -> (any Engine)? {
        switch level {
        case .tpm: chip
        case .software: SoftwareEngine()
        }
    }
}
