import KeystoreAPI
import KeystoreJSON
import KeystorePOSIX
import SecretMemory

/// Reads, lists and deletes named secrets. Nothing here reaches the TPM.
package struct Secrets: Sendable {
    let authorization: KeyAuthorization
    let store: OpenStore
    let users: Users
    let audit: Audit

    package func get(_ request: GetSecretRequest, in call: Call) throws -> (secret: Secret, value: SecretBytes) {
        try authorization.withKey(request.use, for: .getSecret, in: call) { record in
            if request.wantsPrevious, record.previous.isEmpty { throw record.name.notFound }
            try call.memory.add(forMessageOf: record.payload.count + record.previous.count)
            return .withValues { values, record in
                guard let value = request.wantsPrevious ? values.previous : values.current else {
                    throw record.name.notFound
                }
                return (try describe(record), value)
            }
        }
    }

    package func describe(_ request: SecretRequest, in call: Call) throws -> Secret {
        let name = request.name(in: call)
        try Gate.checkManagement(by: call.caller, of: name.owner)
        guard let secret = try describe(Array(name.alias.description.utf8), of: name.owner) else { throw name.notFound }
        return secret
    }

    /// It takes the store's lock for one step at a time and holds one value at a time, however many there are.
    package func list(_ request: ListSecretsRequest, in call: Call) throws -> SecretPage {
        let owner = request.owner ?? call.caller.owner
        try Gate.checkManagement(by: call.caller, of: owner)
        var search = try SecretSearch(for: request.attributes, of: owner, in: request.range, store)
        var secrets: [Secret] = []
        var size = 0
        var next: String?
        while next == nil, let name = try search.next() {
            let found =
                try describe(name, of: owner)
                ?? (search.hasLostRow(named: name)
                    ? Secret(lost: String(decoding: name, as: UTF8.self), of: owner) : nil)
            // It may have been changed or deleted since it was found.
            guard let secret = found, secret.damaged || secret.exactAttributes.contains(request.attributes) else {
                continue
            }
            // A damaged name may be no text, and then does not read back as it is stored.
            guard request.range.after.lexicographicallyPrecedes(secret.name.utf8) else { continue }
            size += secret.json.serialized().count + 1
            if secrets.count < request.limit, size <= Limits.message - Limits.smallMessage {
                secrets.append(secret)
            } else {
                next = secrets.last?.name
            }
        }
        try call.memory.add(forMessageOf: size)
        return SecretPage(secrets: secrets, next: next)
    }

    package func delete(_ request: SecretRequest, in call: Call) throws {
        let name = request.name(in: call)
        try audit.recordingOutcome(of: Audit.Subject(.deleteSecret, name.alias, of: name.owner, by: call.caller)) {
            try Gate.checkManagement(by: call.caller, of: name.owner)
            try store.write(for: name.owner) { tables in
                if try tables.id(of: name) == nil, try tables.deleteIndexEntries(where: tables.matching(name)) {
                    return
                }
                let id = try tables.delete(name)
                tables.afterCommit { users.endApprovals(of: name.owner, only: id, with: name.notFound) }
            }
        }
    }

    private func describe(_ name: [UInt8], of owner: Owner) throws -> Secret? {
        if let alias = String(validating: name, as: UTF8.self).flatMap(Alias.init) {
            do {
                return try describe(store.record(RecordName(owner: owner, alias: alias, kind: .secret)))
            } catch KeystoreError.secretNotFound {
                return nil
            } catch KeystoreError.secretDamaged {}
        }
        return try store.read(for: owner) { try $0.secretRow(named: name, of: owner) }.map {
            try $0.verified(by: store.deviceKey).map(describe) ?? Secret(damaged: $0, store.deviceKey)
        }
    }

    private func describe(_ record: GatedRecord) throws -> Secret {
        try Secret(record, userHasPasscode: users.hasPasscode(guarding: record))
    }
}
