import KeystoreTPMStructures

/// What is known, without passing their gates, of keys that are bound to the boot state.
struct PCRBindings: Sendable {
    let store: OpenStore
    let chip: (any Chip)?
    let unwrapper: Unwrapper

    /// Nil for a key without PCRs, and for one whose values are not known before its gates are passed.
    func haveChanged(for record: GatedRecord, _ requester: Requester) throws -> Bool? {
        guard let selection = record.restrictions.pcrs.map(PCRSelection.init), let chip,
            let policy = withPolicy(record).facts.pcrPolicy
        else { return nil }
        return try PolicyDigest(boundTo: selection, values: chip.readPCRs(selection, requester)).bytes != policy
    }

    /// Fills in `pcrPolicy` for a key from format 1, if its secret unwraps without asking anyone. The key is not opened.
    func withPolicy(_ record: GatedRecord) -> GatedRecord {
        guard record.facts.lacksPCRPolicy, let chip, let policy = unwrapper.pcrPolicy(of: record, on: chip) else {
            return record
        }
        save(policy, of: record)
        var known = record
        known.facts.pcrPolicy = policy
        return known
    }

    /// If this is lost, it is read from the secret again next time.
    func save(_ policy: [UInt8], of record: GatedRecord) {
        try? store.change(record, durably: false) { $0.facts.pcrPolicy = policy }
    }
}

extension RecordFacts {
    var lacksPCRPolicy: Bool { restrictions.pcrs != nil && pcrPolicy == nil }
}
