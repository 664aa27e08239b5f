import KeystoreAPI

/// The path from an alias, through the gates, to an open key.
extension Custodian {
    func find(_ alias: Alias, to operation: Operation, for request: Request) throws -> KeyRecord {
        try Gate.checkUse(operation, by: request.caller, of: request.owner)
        let record: KeyRecord = try store.record(KeyName(owner: request.owner, alias: alias))
        try Gate.check(operation, with: record)
        return record
    }

    func use<Result>(
        _ record: KeyRecord, to operation: Operation, for request: Request, _ work: KeyWork<Result>
    ) throws -> Result {
        guard request.pin == nil else {
            throw KeystoreError.invalidParameter(parameter: "pin", reason: "was given for a key that has none")
        }
        return try work(store.cache.opened(record) ?? store.cache.keep(open(record), for: record), request.turn)
    }

    private func open(_ record: KeyRecord) throws -> any OpenKey {
        let facts: KeyFacts = record.facts
        let material: KeyMaterial = KeyMaterial(
            secret: try store.deviceKey.unwrap(record.secret, as: "key/\(facts.id)"), publicKey: facts.publicKey)
        return try engine(for: facts.algorithm, at: facts.securityLevel).engine
            .open(material, as: KeyKind(algorithm: facts.algorithm, purpose: facts.purpose))
    }
}
