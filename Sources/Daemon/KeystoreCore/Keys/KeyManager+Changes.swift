import KeystoreAPI
import KeystoreCryptography
import X509

/// The changes to a key that need none of its gates.
extension KeyManager {
    /// Only the row's alias changes. All else hangs on the record's id, and no wrapping names the alias.
    package func rename(_ request: RenameKeyRequest, in call: Call) throws -> Key {
        try descriptions.key(
            change(request.key, as: .rename, to: request.newAlias, in: call) { record, tables in
                try tables.checkIsFree(RecordName(owner: record.owner, alias: request.newAlias))
                try Gate.checkRenaming(
                    of: record, to: request.newAlias, ownerHasAttested: tables.hasEvidenceKeys(record.owner))
                record.alias = request.newAlias
            })
    }

    package func setAttributes(_ request: SetAttributesRequest, in call: Call) throws -> Key {
        try descriptions.key(
            change(request.key, as: .setAttributes, in: call) { record, _ in
                record.facts.attributes = request.attributes
            })
    }

    /// It reads and writes in one transaction, so programs that each change their own attributes lose nothing.
    package func updateAttributes(_ request: UpdateAttributesRequest, in call: Call) throws -> Key {
        try descriptions.key(
            change(request.key, as: .setAttributes, in: call) { record, _ in
                record.facts.attributes = try record.facts.attributes.updated(
                    with: request.added, removing: request.removed)
            })
    }

    /// The daemon only keeps certificates for others to present, so it does not judge who issued them.
    package func setCertificates(_ request: SetCertificatesRequest, in call: Call) throws {
        let leaf = try Self.leaf(of: request.chain)
        _ = try change(request.key, as: .setCertificates, in: call) { record, _ in
            let key = try record.key
            if let leaf {
                guard let own = key.publicKey, leaf.keyID == key.id || leaf.keyInAnyForm?.der == own else {
                    throw KeystoreError.invalidParameter(
                        parameter: "certificates", reason: "must start with the one that is for this key")
                }
            }
            try record.changeKey { $0.certificates = leaf == nil ? nil : request.chain }
        }
    }

    /// Finds the record and changes it in one transaction. Returns it as it is then.
    private func change(
        _ key: KeyReference, as action: Audit.Action, to newAlias: Alias? = nil, in call: Call,
        _ body: (inout GatedRecord, Tables) throws -> Void
    ) throws -> GatedRecord {
        let name = key.name(in: call)
        var subject = Audit.Subject(action, name.alias, of: name.owner, by: call.caller)
        subject.newAlias = newAlias
        return try audit.recordingOutcome(of: subject) {
            try Gate.checkManagement(by: call.caller, of: name.owner)
            return try store.write(for: name.owner) { tables in
                var record = try tables.record(name).expecting(id: key.keyID)
                try body(&record, tables)
                try tables.update(record)
                tables.announce(record.name == name ? .changed : .renamedFrom, name)
                if record.name != name { tables.announce(.renamedTo, record.name) }
                return record
            }
        }
    }

    /// Checks the whole chain. Nil if it is empty.
    private static func leaf(of chain: [[UInt8]]) throws(KeystoreError) -> Certificate? {
        guard chain.count <= Limits.certificates else {
            throw .limitExceeded(what: "certificates of a key", limit: Limits.certificates)
        }
        guard chain.joined().count <= Limits.certificateBytes else {
            throw .limitExceeded(what: "bytes in certificates", limit: Limits.certificateBytes)
        }
        let parsed = chain.compactMap { try? Certificate(der: $0) }
        guard parsed.count == chain.count else {
            throw .invalidParameter(parameter: "certificates", reason: "must each be X.509 in DER")
        }
        return parsed.first
    }
}
