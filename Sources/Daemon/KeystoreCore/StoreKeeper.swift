import Glibc
import KeystoreAPI
import KeystoreCryptography
import KeystoreJSON
import KeystorePOSIX

/// The life cycle of the store: making it, opening it, reporting why it does not open, and replacing it.
///
/// A store that does not open is never changed. The daemon keeps answering `GetStatus`, and tries again as calls come,
/// so that mending the cause is enough. One thread at a time changes the state, without holding its lock.
package final class StoreKeeper: Sendable {
    package struct Backends: Sendable {
        let tpm: any Backend
        let file: any Backend
        /// The backend that the store must be on. Nil takes any store, and makes a new one as `automatic` says.
        let required: BackendKind?
        let automatic: @Sendable () -> BackendKind

        package init(
            tpm: any Backend, file: any Backend, required: BackendKind?,
            automatic: @escaping @Sendable () -> BackendKind
        ) {
            (self.tpm, self.file, self.required, self.automatic) = (tpm, file, required, automatic)
        }

        subscript(kind: BackendKind) -> any Backend { kind == .tpm ? tpm : file }
    }

    package struct Surroundings: Sendable {
        let settings: Settings
        let host: Host
        /// For guards that are made without a TPM. Each guard remembers its own.
        let guardCosts: Argon2id

        package init(settings: Settings, host: Host) {
            self.init(settings: settings, host: host, guardCosts: .standard)
        }

        init(settings: Settings, host: Host, guardCosts: Argon2id) {
            (self.settings, self.host, self.guardCosts) = (settings, host, guardCosts)
        }
    }

    private struct State {
        var custodian: Custodian?
        /// Why there is no custodian.
        var problem: String = "The store is still being opened. If this goes on, the TPM or the disk hangs."
        var backend: BackendKind
        var isChanging: Bool = false
        var nextAttempt: Duration = .zero
    }

    /// How long a call waits for an attempt to open the store.
    private static let patience: Duration = .seconds(3)

    private let folder: StateFolder
    private let backends: Backends
    private let surroundings: Surroundings
    private let seats: Seats = Seats()
    private let state: Monitor<State>

    /// Starts to open the store, or to make it.
    package init(folder: StateFolder, backends: Backends, surroundings: Surroundings) {
        (self.folder, self.backends, self.surroundings) = (folder, backends, surroundings)
        state = Monitor(State(backend: backends.required ?? backends.automatic()))
        startReviving()
    }

    /// Waits until no attempt to open the store is under way. False if `limit` passes first.
    package func settle(within limit: Duration) -> Bool {
        state.wait(until: Clocks.monotonic + limit) { $0.isChanging ? nil : true } ?? false
    }

    /// The open store, for a caller whose uid has not changed hands.
    package func custodian(for caller: Caller) throws -> Custodian {
        let custodian = try custodian()
        guard let uid = caller.owner.uid else { return custodian }
        try custodian.accounts.check(uid) { try caller.accountName.value(of: uid, in: surroundings.host.accounts) }
        return custodian
    }

    /// It needs no store, and so holds whatever state that is in.
    package func lock(for request: Request) throws {
        func uid() throws -> UInt32 { try Gate.user(request.owner, for: request.caller) }
        let locked = try state.read { $0.custodian }?.audit.watch("lock", nil, for: request, kind: nil, uid) ?? uid()
        seats.noteLock(of: locked)
        state.read { $0.custodian }?.users.lock(locked, by: request.caller.owner)
    }

    func custodian() throws(KeystoreError) -> Custodian {
        if let custodian = state.read({ $0.custodian }), custodian.chip?.loss == nil { return custodian }
        startReviving()
        _ = settle(within: Self.patience)
        return try state.read { state throws(KeystoreError) in
            guard let custodian = state.custodian else { throw .backendUnavailable(reason: state.problem) }
            if let loss = custodian.chip?.loss { throw .backendUnavailable(reason: loss) }
            return custodian
        }
    }

    package func status(for caller: Caller) -> Status {
        let outcome = Result { try self.custodian(for: caller) }.mapError(KeystoreError.init)
        let custodian: Custodian? = try? outcome.get()
        let problem: String? =
            switch outcome {
            case .failure(let error): error.problem
            case .success(let custodian): custodian.chip?.probe() ?? folder.problem()
            }
        return Status(
            version: Release.version, backend: state.read { $0.backend }, owner: caller.owner.description,
            algorithms: custodian?.algorithms ?? [:], tpm: custodian?.chip?.identity, problem: problem,
            appIsolationIsExact: surroundings.host.isolatesAppsExactly)
    }

    /// Moves the store aside and starts an empty one. If no new store can be made, the old one stays.
    package func reset(for caller: Caller) throws {
        try Gate.checkRoot(caller, to: "reset the store")
        while !beginChange(until: Clocks.monotonic + Self.patience) {}
        defer { endChange() }
        // The new store remembers these, so that root can free them once the old one is not wanted back.
        let orphans: [[UInt8]] = retire(because: "The store is being reset. Try again.")
        // A TPM that is only switched off must not turn the next store into a weaker one.
        let kind: BackendKind = backends.required ?? (state.read { $0.backend } == .tpm ? .tpm : backends.automatic())
        do {
            try finishInstalling()
            let custodian: Custodian = try open(bound: create(on: kind, orphans: orphans))
            custodian.audit.record(.key, "reset", nil, "ok", of: caller.owner, by: nil)
            publish(custodian)
        } catch {
            attempt()
            guard kind == .tpm, error is KeystoreError else { throw error }
            throw KeystoreError.backendUnavailable(
                reason: KeystoreError(error).problem
                    + " To do without the TPM, set the backend to file and reset again.")
        }
    }

    /// Gives `body` the paths of a snapshot that lasts while it runs. The caller reads them with its own rights, so being
    /// root to the socket alone yields no key.
    package func withSnapshot(for request: Request, _ body: ([String]) throws -> Void) throws {
        let custodian: Custodian = try custodian()
        try custodian.audit.watch("backup", nil, for: request, kind: nil) {
            try Gate.checkBackup(by: request.caller, daemonUID: geteuid())
        }
        func copy(to path: String) throws { try custodian.store.read(for: request.owner) { try $0.copy(to: path) } }
        try folder.withSnapshot(copy) { files in
            custodian.audit.record(.key, "backup", nil, "ok", for: request)
            try body(files)
        }
    }

    /// Ends all prompts and watches, as the daemon stops.
    package func dismissWaiters() { state.read { $0.custodian }?.dismissWaiters() }

    /// Closes the store for good.
    package func close() {
        _ = beginChange(until: Clocks.monotonic + .seconds(1))
        retire(because: "The daemon is stopping. Try again.")
    }

    /// On a thread of its own, since a TPM that hangs must not take a caller with it.
    private func startReviving() {
        guard beginChange(until: .zero) else { return }
        do {
            try Threads.spawn {
                self.revive()
                Threads.wipeStack()
                self.endChange()
            }
        } catch {
            endChange()
        }
    }

    private func revive() {
        let (custodian, nextAttempt): (Custodian?, Duration) = state.read { ($0.custodian, $0.nextAttempt) }
        if let loss = custodian?.chip?.loss {
            log(loss)
            retire(because: loss)
        } else if custodian == nil, Clocks.monotonic >= nextAttempt {
            attempt()
        }
    }

    private func attempt() {
        let start: Duration = Clocks.monotonic
        do {
            try finishInstalling()
            publish(try open(bound: folder.hasStore() ? nil : create(on: backends.required ?? backends.automatic())))
        } catch {
            let problem: String = KeystoreError(error).problem
            let end: Duration = Clocks.monotonic
            let isNews: Bool = state.change { state in
                defer { state.problem = problem }
                // Callers cannot keep a slow chip busy with attempts, and a cheap attempt is repeated at once.
                state.nextAttempt = end - start < .milliseconds(100) ? end : end + min((end - start) * 2, .seconds(10))
                return state.problem != problem
            }
            if isNews { log(problem) }
        }
    }

    private func create(on kind: BackendKind, orphans: [[UInt8]] = []) throws -> Binding {
        let binding: Binding = try folder.beginInstalling { staging, store in
            let binding: Binding = try backends[kind].bind(in: staging)
            try StoreFile.create(at: store, on: kind, binding, orphans: orphans)
            return binding
        }
        try finishInstalling()
        log("Made a new store on the \(kind) backend.")
        return binding
    }

    private func finishInstalling() throws {
        if let aside = try folder.finishInstalling() { log("Moved the previous store to \(aside).") }
    }

    /// `bound` spares a store that was just made a second trip to its backend.
    private func open(bound: Binding?) throws -> Custodian {
        let file: StoreFile = try StoreFile(at: folder.store)
        state.change { $0.backend = file.backend }
        if let required = backends.required, required != file.backend {
            throw KeystoreError.backendUnavailable(
                reason: "The store is on the \(file.backend) backend, and the daemon was told to use \(required). "
                    + "Start it with the backend auto, or \(Problem.startAgain)")
        }
        do {
            let binding: Binding = try bound ?? backends[file.backend].open(file.binding, in: folder.path)
            let deviceKey: DeviceKey = try DeviceKey(binding.deviceKey)
            try file.check(deviceKey)
            let custodian: Custodian = try Custodian(
                store: Store(file, deviceKey: deviceKey), chip: binding.chip, seats: seats, surroundings: surroundings)
            custodian.recover()
            return custodian
        } catch is JSONError {
            throw Problem.damaged("its header is unreadable")
        }
    }

    private func publish(_ custodian: Custodian) {
        state.change { $0.custodian = custodian }
    }

    /// Returns the NV indices of the store that was open.
    @discardableResult
    private func retire(because problem: String) -> [[UInt8]] {
        let custodian: Custodian? = state.change { state in
            state.problem = problem
            return state.custodian.take()
        }
        return custodian?.close() ?? []
    }

    private func beginChange(until deadline: Duration) -> Bool {
        state.wait(until: deadline) { state -> Bool? in
            guard !state.isChanging else { return nil }
            state.isChanging = true
            return true
        } ?? false
    }

    private func log(_ message: String) { surroundings.host.journal.log(message) }

    private func endChange() { state.change { $0.isChanging = false } }
}

extension StoreKeeper: SeatObserver {
    package func note(_ event: SeatEvent, of uid: UInt32) {
        seats.note(event, of: uid)
        state.read { $0.custodian }?.users.follow(event, of: uid)
    }

    package func machineWillSleep() {
        seats.noteSleep()
        state.read { $0.custodian }?.users.lockAll()
    }
}
