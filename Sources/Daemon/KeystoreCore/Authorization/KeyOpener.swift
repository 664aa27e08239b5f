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
            let inner =
                try grant?.secret ?? unwrapper.innerSecret(of: record, passcodeKey: attempt.passcodeKey.take(), permit)
            if attempt.approvedBy != nil, permit.approvalSeconds > 0 {
                try addGrant(of: inner, lasting: permit.approvalSeconds, after: attempt)
            }
            let secret = try record.wrappings.removingPinLayer(from: inner, strong: attempt.pinSecret)
            if record.facts.lacksPCRPolicy, let policy = try? engines.chip?.pcrPolicy(of: secret) {
                pcrs.save(policy, of: record)
            }
            let key = try engines.engine(at: record.key.level).open(
                KeyMaterial(secret: secret, publicKey: record.key.publicKey),
                as: KeyTemplate(record.key.type, record.key.purpose, record.restrictions, record.key.origin), permit)
            return store.cache.keep(key, permit)
        } catch CryptographyError.notAuthentic {
            // The record is authentic, but belongs with another record of its user than the one that is there.
            throw record.invalidated(.damaged)
        }
    }

    /// For wrapping anew. No engine sees it, and nothing of it is kept.
    func unwrap(_ attempt: Attempt, _ permit: Permit) throws -> UnwrappedSecret {
        let record = attempt.record
        do {
            let inner = try unwrapper.innerSecret(of: record, passcodeKey: attempt.passcodeKey.take(), permit)
            return UnwrappedSecret(
                inner: inner, bare: try record.wrappings.removingPinLayer(from: inner, strong: attempt.pinSecret))
        } catch CryptographyError.notAuthentic {
            throw record.invalidated(.damaged)
        }
    }

    private func addGrant(of secret: SecretBytes, lasting seconds: Int, after attempt: Attempt) throws {
        let name = attempt.grantName
        let grant = User.Grant(expiry: time.sinceBoot + .seconds(seconds), secret: secret)
        try attempt.user?.add(grant, as: name, in: attempt.epoch)
        // A deletion or a restriction just before would have missed it.
        if (try? store.latest(attempt.record)) == nil { attempt.user?.dropGrants { $0 == name } }
    }
}
