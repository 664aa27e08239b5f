internal import CMemoryFile
import ChildProcess
import CommandKit
import Glibc
import KeystorePOSIX
import OfflineVault

struct OpenCommand: Subcommand {
    /// It hands a path to another program, and may end before that one has read the file.
    private static let launcher: String = "xdg-open"
    private static let launchTime: Duration = .seconds(5)
    private static let interval: Duration = .milliseconds(100)

    private static let viewer: Option = Option(
        "with", value: "PROGRAM", default: launcher, summary: "The viewer, which gets a path as its one argument")
    private static let named: Option = Option("named", summary: "Give the viewer a file with a name, as xdg-open gets")

    let declaration: Command = Command(
        "open", summary: "Show a document in a viewer",
        discussion: [
            "The viewer inherits a read-only file in memory, which has no name. With --named or xdg-open it gets a private file under $XDG_RUNTIME_DIR instead, which is removed when the viewer ends or this command is killed. Either file is emptied when the vault locks.",
            "The viewer can keep what it has read. Its changes do not reach the vault.",
        ],
        arguments: [.document], options: [viewer, named, .idleTimeout] + Option.unlocking,
        examples: [
            Example("In the desktop's viewer", "devicevault open passport"),
            Example("In a pager", "devicevault open notes --with less"),
        ])

    func run(_ context: Context) throws {
        let name = try context.invocation.required(.document)
        let program = try context.invocation.required(Self.viewer)
        let isLauncher = Files.name(of: program) == Self.launcher
        let status =
            isLauncher || context.invocation.has(Self.named)
            ? try showNamed(name, in: program, isLauncher: isLauncher, context)
            : try showUnnamed(name, in: program, context)
        guard status == 0 else {
            throw Failure(
                "ViewerFailed", cause: "\(program) ended with status \(status)",
                nextStep: "Choose another viewer with --with, or add --named if it needs a file name.")
        }
        try context.report()
    }

    private func showUnnamed(_ name: String, in program: String, _ context: Context) throws -> Int32 {
        let contents = try Contents(context)
        let file = Descriptor(
            owning: try systemCall("make a file in memory") { memory_file_create() }, name: "the file in memory")
        try contents.cat(name, to: file)
        try systemCall("seal \(file.name)") { memory_file_seal(file.number) }
        try systemCall("rewind \(file.name)") { lseek(file.number, 0, SEEK_SET) }
        let viewer = try start(program, on: "/proc/self/fd/\(file.number)", passing: file)
        if let status = try status(of: viewer, while: contents.vault, context) { return status }
        try empty(file, context)
        return try statusAfterLock(of: viewer)
    }

    private func showNamed(_ name: String, in program: String, isLauncher: Bool, _ context: Context) throws -> Int32 {
        let root = try PrivateFile.makeRoot()
        let contents = try Contents(context)
        var made: PrivateFile?
        defer { made?.remove() }
        let (file, written) = try contents.vault.withDocument(name) { document in
            let file = try PrivateFile(document.info.fileName ?? name, under: root)
            made = file
            let written = try file.create()
            try contents.cat(document, to: written)
            return (file, written)
        }
        let viewer = try start(program, on: file.path, passing: nil)
        let status = try status(of: viewer, while: contents.vault, context)
        if isLauncher, status == 0 { try linger(while: contents.vault, context) }
        if contents.vault.state != .unlocked { try empty(written, context) }
        file.remove()
        return try status ?? statusAfterLock(of: viewer)
    }

    /// Nil if the vault locks before the viewer ends.
    private func status(of viewer: Child, while vault: UnlockedVault, _ context: Context) throws -> Int32? {
        while staysOpen(vault, context) {
            if let status = try viewer.status() { return status }
            Clocks.sleep(for: Self.interval)
        }
        return nil
    }

    /// Reading is use, unless the user has set a time for it.
    private func staysOpen(_ vault: UnlockedVault, _ context: Context) -> Bool {
        if !context.invocation.has(.idleTimeout) { try? vault.noteProgress() }
        return vault.state == .unlocked
    }

    /// A viewer that fails once its file is empty is not to blame.
    private func statusAfterLock(of viewer: Child) throws -> Int32 {
        guard try viewer.wait() == 0 else { throw VaultError.locked }
        return 0
    }

    /// Removing its name would leave the file to a viewer that has it open.
    private func empty(_ file: Descriptor, _ context: Context) throws {
        defer { withExtendedLifetime(file) {} }
        try systemCall("empty \(file.name)") { ftruncate(file.number, 0) }
        context.invocation.tell("the vault has locked, so the viewer's file is emptied")
    }

    private func linger(while vault: UnlockedVault, _ context: Context) throws {
        let input: Descriptor = .standardInput
        let asks = input.isTerminal && Terminal()?.isInForeground == true
        if asks { context.invocation.tell("press Enter to remove the viewer's file") }
        let deadline = Clocks.monotonic + Self.launchTime
        while staysOpen(vault, context), asks || Clocks.monotonic < deadline {
            if try Poll.wait(for: asks ? [(input, .input)] : [], until: Clocks.monotonic + Self.interval).contains(true)
            {
                tcflush(input.number, TCIFLUSH)
                return
            }
        }
    }

    private func start(_ program: String, on path: String, passing file: Descriptor?) throws(Failure) -> Child {
        do {
            return try Child([program, path], passing: file.map { ($0, [$0.number]) })
        } catch {
            throw Failure("NoViewer", cause: error.description, nextStep: "Name a viewer with --with PROGRAM.")
        }
    }
}
