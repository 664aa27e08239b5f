import KeystoreAPI
import KeystoreCryptography
import KeystoreJSON
import KeystorePOSIX

/// The life cycle of the store: making it, opening it, reporting why it does not open, and replacing it.
///
/// A store that does not open is never changed. The daemon keeps answering `GetStatus`, and tries again as calls come,
/// so that mending the cause is enough. One thread at a time changes the state, without holding its lock.
package final class StoreManager: Sendable {
    package struct Backends: Sendable {
        let tpm: any ChipBackend
        let file: any Backend
        /// The backend that the store must be on. Nil takes any store, and makes a new one as `automatic` says.
        let required: BackendKind?
        let automatic: @Sendable () -> BackendKind

        package init(
            tpm: any ChipBackend, file: any Backend, required: BackendKind?,
            automatic: @escaping @Sendable () -> BackendKind
        ) {
            self.tpm = tpm
            self.file = file
            self.required = required
            self.automatic = automatic
        }

        subscript(kind: BackendKind) -> any Backend { kind == .tpm ? tpm : file }
    }

    package struct Environment: Sendable {
        let settings: Settings
        let host: Host
        /// For guards that are made without a TPM. Each guard remembers its own.
        let guardCosts: Argon2id

        package init(settings: Settings, host: Host) {
            self.init(settings: settings, host: host, guardCosts: .standard)
        }

        init(settings: Settings, host: Host, guardCosts: Argon2id) {
            self.settings = settings
            self.host = host
            self.guardCosts = guardCosts
        }
    }

    private struct State {
        var core: Core?
        /// Why there is no core.
        var problem: String = "The store is still being opened. If this goes on, the TPM or the disk hangs."
        var backend: BackendKind
        var isChanging: Bool = false
        var nextAttempt: Duration = .zero
    }

    /// How long a call waits for an attempt to open the store.
    private static let timeout: Duration = .seconds(3)

    private let folder: StateFolder
    private let backends: Backends
    private let environment: Environment
    private let lockStates: LockStates = LockStates()
    private let state: RankedMonitor<State>

    /// Starts to open the store, or to make it.
    package init(folder: StateFolder, backends: Backends, environment: Environment) {
        self.folder = folder
        self.backends = backends
        self.environment = environment
        state = RankedMonitor(.storeManager, State(backend: backends.required ?? backends.automatic()))
        startReviving()
    }

    /// Waits until no attempt to open the store is under way. False if `limit` passes first.
    package func settle(within limit: Duration) -> Bool {
        state.wait(until: Clocks.monotonic + limit) { $0.isChanging ? nil : true } ?? false
    }

    /// The open store, for a caller whose uid has not changed hands.
    package func core(for caller: Caller) throws -> Core {
        let core = try core()
        guard let uid = caller.owner.uid else { return core }
        try core.claims.check(uid, named: caller.accountName)
        return core
    }

    /// It needs no store, and so holds whatever state that is in.
    package func lock(_ request: UserRequest, in call: Call) throws {
        let owner = request.owner ?? call.caller.owner
        let subject = Audit.Subject(.lock, nil, of: owner, by: call.caller)
        func uid() throws -> UInt32 { try Gate.user(owner, for: call.caller) }
        let locked = try state.read { $0.core }?.audit.recordingRefusal(of: subject, uid) ?? uid()
        lockStates.noteLock(of: locked)
        state.read { $0.core }?.users.lock(locked, by: call.caller)
    }

    func core() throws(KeystoreError) -> Core {
        if let core = state.read({ $0.core }), core.engines.chip?.loss == nil { return core }
        startReviving()
        _ = settle(within: Self.timeout)
        return try state.read { state throws(KeystoreError) in
            guard let core = state.core else { throw .backendUnavailable(reason: state.problem) }
            if let loss = core.engines.chip?.loss { throw .backendUnavailable(reason: loss) }
            return core
        }
    }

    package func status(for caller: Caller) -> Status {
        let outcome = Result { try self.core(for: caller) }.mapError(KeystoreError.init)
        let core = try? outcome.get()
        let problem =
            switch outcome {
            case .failure(let error): error.problem
            case .success(let core):
                core.engines.chip?.probe() ?? folder.problem() ?? core.guards.problem(for: caller.owner)
            }
        return Status(
            version: Release.version, backend: state.read { $0.backend }, owner: caller.owner.description,
            algorithms: core?.engines.algorithms ?? [:], tpm: core?.engines.chip?.identity, problem: problem,
            appIsolationIsExact: environment.host.isolatesAppsExactly)
    }

    /// It needs no store, but for the record of a guard's NV index.
    package func examineTPM(in call: Call) throws -> [Check] {
        let core = (try? core()).flatMap { $0.engines.chip == nil ? nil : $0 }
        try Gate.checkExamination(by: call.caller, isUsingTPM: core != nil, daemonUID: environment.host.daemonUID)
        return backends.tpm.examine(core?.engines.chip, call.requester) {
            guard let core else {
                throw KeystoreError.unsupported(what: "trying a guard without an open store on the TPM")
            }
            try core.guards.tryChip(call.requester)
        }
    }

    /// Moves the store aside and starts an empty one. If no new store can be made, the old one stays.
    package func reset(for caller: Caller) throws {
        try Gate.checkRoot(caller, to: "reset the store")
        while !beginChange(until: Clocks.monotonic + Self.timeout) {}
        defer { endChange() }
        // The new store remembers these, so that root can free them once the old one is not wanted back.
        let orphans = retire(because: "The store is being reset. Try again.")
        // A TPM that is only switched off must not turn the next store into a weaker one.
        let kind = backends.required ?? (state.read { $0.backend } == .tpm ? .tpm : backends.automatic())
        do {
            try finishInstalling()
            let core = try open(bound: create(on: kind, orphans: orphans))
            core.audit.note(.reset, of: caller.owner, by: caller)
            publish(core)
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
    package func withSnapshot(for caller: Caller, _ body: ([String]) throws -> Void) throws {
        let core = try core()
        let subject = Audit.Subject(.backup, nil, of: caller.owner, by: caller)
        try core.audit.recordingRefusal(of: subject) {
            try Gate.checkBackup(by: caller, daemonUID: environment.host.daemonUID)
        }
        func copy(to path: String) throws { try core.store.read(for: caller.owner) { try $0.copy(to: path) } }
        try folder.withSnapshot(copy) { files in
            core.audit.recordSuccess(of: subject)
            try body(files)
        }
    }

    /// Ends all prompts and watches, as the daemon stops.
    package func dismissWaiters() { state.read { $0.core }?.users.dismissWaiters() }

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
        let (core, nextAttempt) = state.read { ($0.core, $0.nextAttempt) }
        if let loss = core?.engines.chip?.loss {
            log(loss)
            retire(because: loss)
        } else if core == nil, Clocks.monotonic >= nextAttempt {
            attempt()
        }
    }

    private func attempt() {
        let start = Clocks.monotonic
        do {
            try finishInstalling()
            publish(try open(bound: folder.hasStore() ? nil : create(on: backends.required ?? backends.automatic())))
        } catch {
            let problem = KeystoreError(error).problem
            let end = Clocks.monotonic
            let isNews = state.change { state in
                defer { state.problem = problem }
                // Callers cannot keep a slow chip busy with attempts, and a cheap attempt is repeated at once.
                state.nextAttempt = end - start < .milliseconds(100) ? end : end + min((end - start) * 2, .seconds(10))
                return state.problem != problem
            }
            if isNews { log(problem) }
        }
    }

    private func create(on kind: BackendKind, orphans: [[UInt8]] = []) throws -> Binding {
        let binding = try folder.beginInstalling { staging, store in
            let binding = try backends[kind].bind(in: staging)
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
    private func open(bound: Binding?) throws -> Core {
        let file = try StoreFile(at: folder.store)
        state.change { $0.backend = file.header.backend }
        if let required = backends.required, required != file.header.backend {
            throw KeystoreError.backendUnavailable(
                reason:
                    "The store is on the \(file.header.backend) backend, and the daemon was told to use \(required). "
                    + "Start it with the backend auto, or \(Problem.startAgain)")
        }
        do {
            let binding = try bound ?? backends[file.header.backend].open(file.header.binding, in: folder.path)
            let deviceKey = try DeviceKey(binding.deviceKey)
            try file.open(with: deviceKey)
            let core = try Core(
                store: OpenStore(file, deviceKey: deviceKey, time: environment.host.time),
                engines: Engines(chip: binding.chip), lockStates: lockStates, setAside: folder.setAside,
                environment: environment)
            core.recover(loggingTo: environment.host.journal)
            return core
        } catch is JSONError {
            throw Problem.damaged("its header is unreadable")
        }
    }

    private func publish(_ core: Core) {
        state.change { $0.core = core }
    }

    /// Returns the NV indices of the store that was open.
    @discardableResult
    private func retire(because problem: String) -> [[UInt8]] {
        let core = state.change { state in
            state.problem = problem
            return state.core.take()
        }
        return core?.close() ?? []
    }

    private func beginChange(until deadline: Duration) -> Bool {
        state.wait(until: deadline) { state -> Bool? in
            guard !state.isChanging else { return nil }
            state.isChanging = true
            return true
        } ?? false
    }

    private func log(_ message: String) { environment.host.journal.log(message) }

    private func endChange() { state.change { $0.isChanging = false } }
}

extension StoreManager: SeatObserver {
    package func note(_ event: SeatEvent, of uid: UInt32) {
        lockStates.note(event, of: uid)
        state.read { $0.core }?.users.follow(event, of: uid)
    }

    package func machineWillSleep() {
        lockStates.noteSleep()
        state.read { $0.core }?.users.lockAll()
    }
}
