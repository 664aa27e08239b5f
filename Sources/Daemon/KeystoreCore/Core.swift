import KeystoreAPI

/// The parts of the core for one open store, wired together. It does no work of its own.
///
/// All parts share the `OpenStore`. Each is handed the other parts that it needs, and reaches through none.
/// docs/architecture.md has the picture.
package final class Core: Sendable {
    package let keys: KeyManager
    package let restrictor: KeyRestrictor
    package let operations: KeyOperations
    package let secrets: Secrets
    package let secretWriter: SecretWriter
    package let attester: Attester
    package let passcodes: Passcodes
    package let approvals: Approvals
    package let leases: Leases
    package let userStatus: UserStatus
    package let administration: Administration
    package let kits: Kits
    package let restorer: Restorer

    // `StoreManager` opens, checks and closes these.
    let store: OpenStore
    let engines: Engines
    let audit: Audit
    let users: Users
    let claims: UIDClaims
    let guards: Guards
    let useTimes: UseTimes

    init(
        store: OpenStore, engines: Engines, lockStates: LockStates, setAside: SetAsideStores,
        environment: StoreManager.Environment
    ) throws {
        let settings = environment.settings
        let host = environment.host
        self.store = store
        self.engines = engines
        claims = try UIDClaims(in: store, directory: host.accounts, daemonUID: host.daemonUID)
        audit = Audit(store: store, time: host.time, journal: host.journal)
        guards = Guards(
            store: store, chip: engines.chip, settings: settings, time: host.time, journal: host.journal,
            costs: environment.guardCosts)
        useTimes = UseTimes(store: store, time: host.time)
        leases = Leases(store: store, audit: audit, time: host.time)
        users = try Users(
            store: store, chip: engines.chip, audit: audit, leases: leases, lockStates: lockStates, time: host.time)
        approvals = Approvals(store: store, users: users, fingerprints: host.fingerprints, polkit: host.polkit)

        let unwrapper = Unwrapper(store: store, users: users)
        let pcrs = PCRBindings(store: store, chip: engines.chip, unwrapper: unwrapper)
        let steps = GateSteps(
            store: store, users: users, guards: guards, approvals: approvals, fingerprints: host.fingerprints,
            time: host.time)
        let authorization = KeyAuthorization(
            store: store, users: users, leases: leases, steps: steps,
            opener: KeyOpener(store: store, engines: engines, unwrapper: unwrapper, pcrs: pcrs, time: host.time),
            audit: audit, useTimes: useTimes, settings: settings, time: host.time)
        let descriptions = KeyDescriptions(
            engines: engines, users: users, leases: leases, pcrs: pcrs, useTimes: useTimes)
        let enrollments = Enrollments(users: users, fingerprints: host.fingerprints, polkit: host.polkit)

        keys = KeyManager(
            store: store, engines: engines, users: users, claims: claims, guards: guards, pcrs: pcrs,
            descriptions: descriptions, audit: audit, settings: settings, fingerprints: host.fingerprints,
            enrollments: enrollments, time: host.time)
        restrictor = KeyRestrictor(
            authorization: authorization, store: store, users: users, guards: guards, pcrs: pcrs,
            enrollments: enrollments, descriptions: descriptions, time: host.time)
        operations = KeyOperations(
            authorization: authorization, store: store, engines: engines, guards: guards, pcrs: pcrs,
            fingerprints: host.fingerprints, time: host.time)
        secrets = Secrets(authorization: authorization, store: store, users: users, audit: audit)
        secretWriter = SecretWriter(
            store: store, storeLevel: engines.chip == nil ? .software : .tpm, users: users, claims: claims,
            enrollments: enrollments, audit: audit, settings: settings, time: host.time)
        attester = Attester(
            authorization: authorization, store: store, chip: engines.chip, claims: claims, descriptions: descriptions,
            audit: audit, settings: settings)
        passcodes = Passcodes(store: store, users: users, claims: claims, guards: guards, audit: audit, time: host.time)
        userStatus = UserStatus(store: store, users: users, guards: guards, audit: audit)
        administration = Administration(store: store, users: users, claims: claims, guards: guards, audit: audit)
        kits = Kits(store: store, setAside: setAside, audit: audit, settings: settings)
        restorer = Restorer(store: store, claims: claims, enrollments: enrollments, audit: audit, settings: settings)
    }

    /// Readies the store for changes, frees the NV indices that a crash left behind, and goes on counting leases.
    func recover(loggingTo journal: any Journal) {
        do {
            try store.write(for: .user(0)) { _ in }
        } catch {
            journal.log("The store takes no changes for now. \(KeystoreError(error).problem)")
        }
        guards.collect()
        leases.resume()
    }

    /// Returns the NV indices that the store has.
    func close() -> [[UInt8]] {
        users.dismissWaiters()
        leases.close()
        useTimes.close()
        audit.flush(finally: true)
        defer { engines.chip?.close() }
        return store.close()
    }
}
