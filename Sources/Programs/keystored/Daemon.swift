internal import CWipingAllocator
import CommandKit
import Glibc
import KeystoreAPI
import KeystoreCore
import KeystoreFileBackend
import KeystorePOSIX
import KeystorePolicyFiles
import KeystoreService
import LinuxHost
import SecretMemory
import TPMBackend

/// Wires the modules together, and runs them until a signal says stop.
@main
struct Daemon {
    /// Past this the daemon listens even though its store is not open yet, so that `keystorectl status` can say so.
    private static let startTimeout: Duration = .seconds(45)

    private let invocation: Invocation
    private let journal: SystemJournal = SystemJournal()
    private let signals: Signals
    private let policyFolders: [String]
    private let settings: Settings

    static func main() {
        let program = Declaration.program
        do {
            try Daemon(program.readCommandLineOrExit()).run()
        } catch let error as PolicyError {
            for fault in error.faults { program.tell(fault.description) }
            program.exit(.failed, "the policy is faulty.", nextStep: "Mend it; `keystorectl policy check` tests it.")
        } catch let error as SystemError where error.code == EADDRINUSE || error.code == EWOULDBLOCK {
            program.exit(
                .failed, "cannot \(error.action): another daemon is using it.",
                nextStep: "Stop that one, or give this one its own --socket and --state-dir.")
        } catch let error as SystemError where error.code == EXDEV {
            program.exit(.failed, "cannot \(error.action).", nextStep: "Mount a fresh /proc in the daemon's namespace.")
        } catch {
            program.exit(
                .failed, "\(error).", nextStep: "Give --socket and --state-dir paths that this user can write.")
        }
        // Threads may still be inside OpenSSL, which its exit handlers would tear down under them.
        _exit(0)
    }

    private init(_ invocation: Invocation) throws {
        try ProcessHardening.apply()
        self.invocation = invocation
        signals = try Signals()
        policyFolders = invocation[Declaration.policyFolder].map { [$0] } ?? Configuration.systemFolders
        settings = Settings(try Configuration.load(from: policyFolders))
    }

    private func run() throws {
        let manager = try ServiceManager()
        let folder = try StateFolder(invocation.required(Declaration.stateFolder))
        let path = try invocation.required(Declaration.socket)
        if manager.listener == nil {
            try Files.makeFolder(Files.parent(of: path), mode: 0o755)
            try UnixSocket.checkVacant(path)
        }
        let callers = try Callers(settings: settings)

        let stores = StoreManager(
            folder: folder, backends: backends,
            environment: StoreManager.Environment(settings: settings, host: try host()))
        defer { stores.close() }
        try Logind.watch(reportingTo: stores, journal: journal)
        let deadline = Clocks.monotonic + Self.startTimeout
        while !stores.settle(within: .milliseconds(100)), Clocks.monotonic < deadline {
            if try Poll.wait(for: [(signals.descriptor, .input)], until: .zero)[0], try !obeySignal() { return }
        }
        warnOfWeakMemory()

        let listener = try manager.listener ?? UnixSocket.listen(at: path, mode: 0o666)
        let server = try Server(
            listener: listener, router: Router(stores: stores), settings: settings, identify: callers.identify)
        journal.log("Listening at \(listener.name).")
        manager.announceReady()
        var goesOn = true
        while goesOn {
            manager.feedWatchdog()
            let next = manager.watchdogInterval.map { Clocks.monotonic + $0 }
            if try server.serve(until: signals.descriptor, or: next) { goesOn = try obeySignal() }
        }
        manager.announceStopping()
        if manager.listener == nil { try Files.remove(path) }
        stores.dismissWaiters()
        server.drain(within: .seconds(2))
    }

    /// Returns whether to go on.
    private func obeySignal() throws -> Bool {
        guard try signals.next() == .reload else { return false }
        do {
            let new = try Configuration.load(from: policyFolders)
            if new.backend != settings.current.backend {
                journal.log("A change of Backend= takes effect at the next start.")
            }
            settings.replace(with: new)
            journal.log("Reloaded the policy.")
        } catch {
            for fault in error.faults { journal.log(fault.description) }
            journal.log("The new policy is faulty, so the old one stays in force.")
        }
        return true
    }

    private func host() throws -> Host {
        Host(
            time: try SystemTime(),
            fingerprints: Fprintd(printsSocket: try invocation.required(Declaration.printsSocket), journal: journal),
            polkit: Polkit(journal: journal), accounts: SystemAccounts(), journal: journal,
            isolatesAppsExactly: Callers.hasPeerPidfd)
    }

    private var backends: StoreManager.Backends {
        let credentials = SystemCredentials()
        let device = TPMDevice()
        let tcti = invocation[Declaration.tcti]
        let chosen = invocation[Declaration.backend] ?? settings.current.backend?.rawValue
        return StoreManager.Backends(
            tpm: TPMBackend(tcti: tcti ?? TPMDevice.tcti, credentials: credentials) {
                if tcti == nil { device.wait() }
            },
            file: FileBackend(credentials: credentials), required: BackendKind.allCases.first { $0.rawValue == chosen },
            automatic: { tcti != nil || device.isDeclared ? .tpm : .file })
    }

    private func warnOfWeakMemory() {
        if LockedBlock.hasFailedToLock {
            journal.log("Cannot lock memory, so secrets may reach swap. Raise the limit (ulimit -l, LimitMEMLOCK=).")
        }
        if !allocator_wipes() { journal.log("This build has a sanitizer and does not wipe freed memory.") }
    }
}
