import CWipingAllocator
import CommandKit
import FileBackend
import Glibc
import KeystoreAPI
import KeystoreCore
import KeystoreService
import LinuxHost
import POSIX
import SecretMemory
import TPMBackend

/// Wires the modules together, and runs them until a signal says stop.
@main
enum Daemon {
    private static let program: Program = Declaration.program

    static func main() {
        let invocation: Invocation = program.readCommandLineOrExit()
        do {
            try run(invocation)
        } catch let error as SystemError where error.code == EADDRINUSE || error.code == EWOULDBLOCK {
            program.exit(
                .failed, "cannot \(error.action): another daemon is using it.",
                nextStep: "Stop that one, or give this one its own --socket and --state-dir.")
        } catch {
            program.exit(
                .failed, "\(error).", nextStep: "Give --socket and --state-dir paths that this user can write.")
        }
        // Threads may still be inside OpenSSL, which its exit handlers would tear down under them.
        _exit(0)
    }

    private static func run(_ invocation: Invocation) throws {
        try ProcessHardening.apply()
        let signals: Signals = try Signals()
        let path: String = try invocation.required(Declaration.socket)
        let folder: StateFolder = try StateFolder(invocation.required(Declaration.stateFolder))
        try Files.makeFolder(Files.parent(of: path), mode: 0o755)
        try UnixSocket.checkVacant(path)

        let keeper: StoreKeeper = StoreKeeper(
            folder: folder, backends: backends(invocation), maxKeys: Limits.defaultKeys, log: program.tell)
        defer { keeper.close() }
        warnOfWeakMemory()
        // Past this, the daemon listens anyway, so that `keystorectl status` can say what hangs.
        let deadline: Duration = Clocks.monotonic + .seconds(45)
        while !keeper.settle(within: .milliseconds(100)), Clocks.monotonic < deadline {
            if try Poll.wait(for: [(signals.descriptor, .input)], until: .zero)[0], try signals.next() == .stop {
                return
            }
        }

        let server: Server = Server(
            listener: try UnixSocket.listen(at: path, mode: 0o666), router: Router(keeper: keeper),
            identify: Callers.identify)
        program.tell("Listening at \(path).")
        repeat {
            try server.serve(until: signals.descriptor)
        } while try signals.next() != .stop
        try Files.remove(path)
        server.drain(within: .seconds(2))
    }

    private static func backends(_ invocation: Invocation) -> StoreKeeper.Backends {
        let credentials: SystemCredentials = SystemCredentials()
        let device: TPMDevice = TPMDevice()
        let tcti: String? = invocation[Declaration.tcti]
        return StoreKeeper.Backends(
            tpm: TPMBackend(tcti: tcti ?? TPMDevice.tcti, credentials: credentials) {
                if tcti == nil { device.wait() }
            },
            file: FileBackend(credentials: credentials),
            required: BackendKind.allCases.first { $0.rawValue == invocation[Declaration.backend] },
            automatic: { tcti != nil || device.isDeclared ? .tpm : .file })
    }

    private static func warnOfWeakMemory() {
        if LockedBlock.hasFailedToLock {
            program.tell("Cannot lock memory, so secrets may reach swap. Raise the limit (ulimit -l, LimitMEMLOCK=).")
        }
        if !allocator_wipes() { program.tell("This build has a sanitizer and does not wipe freed memory.") }
    }
}
