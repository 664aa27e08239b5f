import ChildProcess
import CommandKit
import Glibc
import KeystorePOSIX
import KeystoreText

/// A document in the clear, for a viewer that needs a name: `$XDG_RUNTIME_DIR/devicevault/RANDOM/NAME`.
///
/// A second process removes the folder as soon as this one is gone, however it went. Should both be killed, the folder's
/// lock is free, by which the next command knows it for a leftover.
final class PrivateFile {
    private static let janitorScript: String = "trap '' HUP INT QUIT TERM; read -r _; exec /bin/rm -rf -- \"$1\""
    private static let timeout: Duration = .seconds(10)
    private static let nameLimit: Int = 255

    let path: String
    private let lock: Descriptor
    private let janitor: Child
    /// The janitor waits for this to close.
    private var lifeline: Descriptor?

    init(_ name: String, under root: String) throws {
        let folder = "\(root)/\((0..<16).map { _ in UInt8.random(in: 0...255) }.hex)"
        let last = String(
            decoding: name.utf8.split(separator: UInt8(ascii: "/")).last.map(Array.init) ?? [], as: UTF8.self)
        let isUsable =
            !["", ".", ".."].contains(last) && last.utf8.count <= Self.nameLimit && last == last.printable
        path = "\(folder)/\(isUsable ? last : "document")"
        (lifeline, janitor) = try Child.connected(
            ["/bin/sh", "-c", Self.janitorScript, "devicevault", folder], through: STDIN_FILENO, in: .detached)
        lock = try Self.holding(root) {
            try Files.makeFolder(folder, mode: 0o700)
            return try Self.locked(folder)
        }
    }

    func create() throws(SystemError) -> Descriptor {
        try Descriptor(opening: path, flags: O_WRONLY | O_CREAT | O_EXCL, mode: 0o400)
    }

    /// Returns when the janitor has done its work.
    func remove() {
        guard lifeline != nil else { return }
        try? Files.remove(path)
        lifeline = nil
        _ = try? janitor.wait()
    }

    static func makeRoot() throws -> String {
        guard let root, try isPrivate(Files.parent(of: root)) else {
            throw Failure(
                "NoRuntimeFolder", cause: "XDG_RUNTIME_DIR does not name a folder that is yours alone",
                nextStep: "Name a viewer with --with PROGRAM, which then needs none.")
        }
        try Files.makeFolder(root, mode: 0o700)
        return root
    }

    static func removeLeftovers() throws {
        guard let root, (try? isPrivate(Files.parent(of: root))) == true, try Files.status(of: root) != nil
        else { return }
        try holding(root) {
            for name in try Files.list(root) where name.utf8.count == 32 && [UInt8](hex: name) != nil {
                guard let folder = try? open("\(root)/\(name)"), try folder.lock(waiting: .zero) else {
                    continue
                }
                try removeTree(folder.name)
            }
        }
    }

    private static var root: String? {
        Environment.folder("XDG_RUNTIME_DIR").map { "\($0)/devicevault" }
    }

    private static func isPrivate(_ folder: String) throws(SystemError) -> Bool {
        try Files.status(of: folder).map { $0.kind == .folder && $0.owner == geteuid() && $0.mode & 0o077 == 0 }
            ?? false
    }

    /// A viewer may have put files of its own beside ours. Links are not followed, and a janitor may be at work too.
    private static func removeTree(_ path: String) throws(SystemError) {
        if (try? open(path)) != nil {
            for name in (try? Files.list(path)) ?? [] { try removeTree("\(path)/\(name)") }
        }
        try Files.remove(path)
    }

    /// Keeps a folder that is made and not yet locked from passing for a leftover.
    private static func holding<Value>(_ root: String, _ work: () throws -> Value) throws -> Value {
        let lock = try locked(root)
        defer { withExtendedLifetime(lock) {} }
        return try work()
    }

    private static func locked(_ path: String) throws(SystemError) -> Descriptor {
        let folder = try open(path)
        guard try folder.lock(waiting: timeout) else { throw SystemError("lock \(path)", code: EBUSY) }
        return folder
    }

    private static func open(_ folder: String) throws(SystemError) -> Descriptor {
        try Descriptor(opening: folder, flags: O_RDONLY | O_DIRECTORY | O_NOFOLLOW)
    }
}
