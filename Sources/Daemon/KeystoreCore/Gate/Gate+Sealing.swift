import KeystoreAPI

/// Nothing is sealed that the key could never unseal.
extension Gate {
    /// What a use of the private key would find.
    struct MachineState {
        var havePCRsChanged: Bool = false
        var isGuardLost: Bool = false
        /// Nil if they cannot be read, or if the key does not depend on them.
        var prints: [UInt8]?
    }

    /// Anyone with a pair's public key could seal, so its gates are passed only to learn what PCRs it needs.
    static func sealingOpens(_ record: GatedRecord) throws(KeystoreError) -> Bool {
        try !hasPublicKey(record.key.type) || record.facts.lacksPCRPolicy
    }

    /// By the key's own limits.
    static func checkCanUnsealLater(with record: GatedRecord, at time: Int) throws(KeystoreError) {
        for restriction in record.restrictions.all {
            switch restriction {
            case .notAfter(let end):
                guard time <= end else { throw .keyNotValidNow(alias: record.alias.description) }
            case .maxUses(let count):
                guard try count - record.facts.uses > (spendsUse(.seal, of: record.key.type) ? 1 : 0) else {
                    throw .keyUsedUp(alias: record.alias.description)
                }
            case .pinAttempts:
                guard record.facts.pin?.attemptsLeft != 0 else { throw record.invalidated(.pinAttemptsSpent) }
            // These can open again.
            case .notBefore, .lease, .pcrs, .accessibility, .authentication: break
            }
        }
    }

    /// By the machine's state, for a key that seals without being opened.
    static func checkCanUnsealLater(with record: GatedRecord, on machine: MachineState) throws(KeystoreError) {
        for restriction in record.restrictions.all {
            switch restriction {
            case .pcrs: if machine.havePCRsChanged { throw .platformStateChanged(alias: record.alias.description) }
            case .pinAttempts: if machine.isGuardLost { throw record.invalidated(.guardLost) }
            case .authentication:
                switch judgePrints(of: record, present: machine.prints) {
                case .recordLost: throw record.invalidated(.fingerprintsChanged)
                case .unchanged, .unknown, .methodLost: break
                }
            case .notBefore, .notAfter, .maxUses, .lease, .accessibility: break
            }
        }
    }
}
