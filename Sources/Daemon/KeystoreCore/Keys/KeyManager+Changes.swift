import KeystoreAPI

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

    package func setCertificates(_ request: SetCertificatesRequest, in call: Call) throws {
        let chain = try CertificateChain(request.chain)
        _ = try change(request.key, as: .setCertificates, in: call) { record, _ in
            let certificates = try chain.certificates(for: record.key)
            try record.changeKey { $0.certificates = certificates }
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
                try record.name == name ? tables.update(record) : tables.rename(record)
                tables.announce(record.name == name ? .changed : .renamedFrom, name)
                if record.name != name { tables.announce(.renamedTo, record.name) }
                return record
            }
        }
    }
}
