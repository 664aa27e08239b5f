import KeystoreAPI
import KeystoreCryptography
import X509

/// Makes, imports, describes and deletes keys. It opens none.
package struct KeyManager: Sendable {
    let store: OpenStore
    let engines: Engines
    let users: Users
    let claims: UIDClaims
    let guards: Guards
    let pcrs: PCRBindings
    let descriptions: KeyDescriptions
    let audit: Audit
    let settings: Settings
    let fingerprints: any FingerprintReader
    let polkit: any PolkitAuthority
    let time: any TimeSource

    package func key(_ request: GetKeyRequest, in call: Call) throws -> Key {
        let owner = request.owner ?? call.caller.owner
        try Gate.checkManagement(by: call.caller, of: owner)
        let record = try store.record(RecordName(owner: owner, alias: request.alias))
        var key = try descriptions.key(record)
        if request.checkPCRs { key.pcrsChanged = try pcrs.haveChanged(for: record, call.requester) }
        // An app cannot learn this by a use, which would open a prompt if the prints were unchanged.
        let prints = Gate.judgePrints(of: record, present: record.owner.uid.flatMap(fingerprints.digestOfPrints))
        key.lostMethods = Gate.lostMethods(of: record, given: prints).map(\.term)
        switch prints {
        case .recordLost: key.invalidated = true
        case .unchanged, .unknown, .methodLost: break
        }
        return key
    }

    package func list(_ request: ListKeysRequest, in call: Call) throws -> KeyPage {
        let owner = request.owner ?? call.caller.owner
        try Gate.checkManagement(by: call.caller, of: owner)
        let (rows, goesOn) = try store.read(for: owner) {
            try $0.page(of: owner, after: request.after, limit: request.limit, claiming: call.memory)
        }
        let keys = try rows.map { try $0.verified(by: store.deviceKey).map(descriptions.key) ?? Key(damaged: $0) }
        return KeyPage(keys: keys, next: goesOn ? rows.last?.alias : nil)
    }

    package func delete(_ request: DeleteKeyRequest, in call: Call) throws {
        let name = RecordName(owner: request.owner ?? call.caller.owner, alias: request.alias)
        try audit.recordingOutcome(of: Audit.Subject(.delete, name.alias, of: name.owner, by: call.caller)) {
            try Gate.checkManagement(by: call.caller, of: name.owner)
            try store.write(for: name.owner) { tables in
                let terms = (try? tables.record(name))?.restrictions.lease
                let id = try tables.delete(name)
                if let terms { try tables.dropLease(terms, ifUnusedBy: name.owner) }
                try tables.releaseGuard(of: GuardHolder(owner: name.owner, record: id))
                tables.afterCommit {
                    users.endApprovals(of: name.owner, only: id, with: .keyNotFound(alias: name.alias.description))
                }
            }
            guards.collect()
        }
    }

    /// The daemon only keeps certificates for others to present, so it does not judge who issued them.
    package func setCertificates(_ request: SetCertificatesRequest, in call: Call) throws {
        let name = RecordName(owner: request.owner ?? call.caller.owner, alias: request.alias)
        try audit.recordingOutcome(of: Audit.Subject(.setCertificates, name.alias, of: name.owner, by: call.caller)) {
            try Gate.checkManagement(by: call.caller, of: name.owner)
            let leaf = try Self.leaf(of: request.chain)
            let record = try store.record(name)
            if let leaf {
                guard let own = record.key.publicKey, leaf.keyID == record.key.id || leaf.keyInAnyForm?.der == own
                else {
                    throw KeystoreError.invalidParameter(
                        parameter: "certificates", reason: "must start with the one that is for this key")
                }
            }
            try store.change(record) { $0.key.certificates = leaf == nil ? nil : request.chain }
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
