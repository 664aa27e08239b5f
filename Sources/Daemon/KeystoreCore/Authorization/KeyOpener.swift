import KeystoreAPI
import KeystoreCryptography
import SecretMemory

/// Turns a record that `Gate` has permitted into an open key: from the cache, or by unwrapping its secret for its engine.
struct KeyOpener: Sendable {
    let store: OpenStore
    let engines: Engines
    let unwrapper: Unwrapper
    let pcrs: PCRBindings
    let time: any TimeSource

    /// `grant` is an earlier approval that still lasts.
    func open(_ attempt: Attempt, grant: User.Grant?, _ permit: Permit) throws -> any OpenKey {
        let record = attempt.record
        if let key = store.cache.openKey(permit) { return key }
        do {
            let inner = try innerSecrets(attempt, grant: grant, permit).current
            let secret = try record.wrappings.removingPinLayer(from: inner, strong: attempt.pinSecret)
            if record.facts.lacksPCRPolicy, let policy = try? engines.chip?.pcrPolicy(of: secret) {
                pcrs.save(policy, of: record)
            }
            let facts = try record.key
            let key = try engines.engine(at: facts.level).open(
                KeyMaterial(secret: secret, publicKey: facts.publicKey),
                as: KeyTemplate(facts.type, facts.purpose, record.restrictions, facts.origin), permit)
            return store.cache.keep(key, permit)
        } catch CryptographyError.notAuthentic {
            throw record.invalidated(.damaged)
        }
    }

    /// A named secret's values. It leaves the attempt with the record as it was when it held them.
    func values(_ attempt: Attempt, grant: User.Grant?, _ permit: Permit) throws -> InnerSecrets {
        let values = try innerSecrets(attempt, grant: grant, permit)
        guard values.version != attempt.record.version else { return values }
        // A new value reaches the record and the grants under the store's lock.
        let carried = try store.read(for: attempt.record.owner) { tables in
            attempt.record = try tables.latest(attempt.record)
            return attempt.user?.grant(attempt.grantName)?.secrets
        }
        for case let candidate? in [values, carried] where candidate.version == attempt.record.version {
            return candidate
        }
        attempt.user?.dropGrants { $0 == attempt.grantName }
        throw PolicyChanged()
    }

    /// From `grant`, or else from the record. An approval that is to last keeps them.
    private func innerSecrets(_ attempt: Attempt, grant: User.Grant?, _ permit: Permit) throws -> InnerSecrets {
        let inner =
            try grant?.secrets
            ?? unwrapper.innerSecrets(of: attempt.record, passcodeKey: attempt.passcodeKey.take(), permit)
        if attempt.approvedBy != nil, permit.approvalSeconds > 0 {
            try addGrant(of: inner, lasting: permit.approvalSeconds, after: attempt)
        }
        return inner
    }

    /// For wrapping anew. No engine sees it, and nothing of it is kept.
    func unwrap(_ attempt: Attempt, _ permit: Permit) throws -> UnwrappedSecret {
        let record = attempt.record
        do {
            let inner = try unwrapper.innerSecrets(of: record, passcodeKey: attempt.passcodeKey.take(), permit).current
            return UnwrappedSecret(
                inner: inner, bare: try record.wrappings.removingPinLayer(from: inner, strong: attempt.pinSecret))
        } catch CryptographyError.notAuthentic {
            throw record.invalidated(.damaged)
        }
    }

    private func addGrant(of secrets: InnerSecrets, lasting seconds: Int, after attempt: Attempt) throws {
        let name = attempt.grantName
        let grant = User.Grant(expiry: time.sinceBoot + .seconds(seconds), secrets: secrets)
        try attempt.user?.add(grant, as: name, in: attempt.epoch)
        // A deletion or a restriction just before would have missed it.
        if (try? store.latest(attempt.record)) == nil { attempt.user?.dropGrants { $0 == name } }
    }
}
