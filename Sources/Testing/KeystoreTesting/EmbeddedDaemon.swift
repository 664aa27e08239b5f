import Glibc
import KeystoreAPI
import KeystoreCore
import KeystoreFileBackend
import KeystorePOSIX
import KeystorePolicyFiles
import KeystoreService

/// The daemon's core and service on a thread of this process.
///
/// It always makes its own folder and takes no path, so it cannot be pointed at a real store or socket.
final class EmbeddedDaemon: Sendable {
    private let root: String
    private let stopping: Wakeup
    private let hasStopped: Monitor<Bool> = Monitor(false)

    var socket: String { "\(root)/socket" }
    var scratch: String { "\(root)/files" }

    init(script: Script) throws {
        stopping = try Wakeup()
        root = try Self.makePrivateFolder()
        do {
            try start(on: StandInMachine(script: script))
        } catch {
            Self.removeTree(root)
            throw error
        }
    }

    func stop() {
        stopping.raise()
        hasStopped.wait { $0 ? () : nil }
    }

    private func start(on machine: StandInMachine) throws {
        try Files.makeFolder(scratch, mode: 0o700)
        let listener = try UnixSocket.listen(at: socket, mode: 0o600)
        let settings = Settings(Configuration())
        let stores = StoreManager(
            folder: try StateFolder("\(root)/state"),
            backends: StoreManager.Backends(
                tpm: machine, file: FileBackend(credentials: machine), required: .file, automatic: { .file }),
            environment: StoreManager.Environment(settings: settings, host: machine.host))
        while !stores.settle(within: .seconds(1)) {}
        let server = try Server(listener: listener, router: Router(stores: stores), settings: settings) {
            StandInPeer(pid: try UnixSocket.credentials(of: $0).pid)
        }
        try Threads.spawn { [self] in
            _ = try? server.serve(until: stopping.descriptor, or: nil)
            try? Files.remove(socket)
            stores.dismissWaiters()
            server.drain(within: .seconds(2))
            stores.close()
            Self.removeTree(root)
            hasStopped.change { $0 = true }
        }
    }

    private static func makePrivateFolder() throws(SystemError) -> String {
        // A socket's path has room for little more than 100 bytes.
        let parent = Environment.value(of: "TMPDIR").flatMap { $0.utf8.count <= 64 ? $0 : nil } ?? "/tmp"
        guard let template = strdup("\(try Files.resolve(parent))/keystored-test-XXXXXX") else {
            throw SystemError("make a folder in \(parent)")
        }
        defer { free(template) }
        guard mkdtemp(template) != nil else { throw SystemError("make a folder in \(parent)") }
        return String(cString: template)
    }

    /// It follows no link.
    private static func removeTree(_ path: String) {
        var status = stat()
        guard lstat(path, &status) == 0, status.st_mode & S_IFMT == S_IFDIR else {
            unlink(path)
            return
        }
        for name in (try? Files.list(path)) ?? [] { removeTree("\(path)/\(name)") }
        rmdir(path)
    }
}
