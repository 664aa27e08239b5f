import Glibc
import KeystoreAPI
import KeystorePOSIX

/// The folder that holds a store, locked against a second daemon for as long as this value lives.
///
/// A new store is made in `staging`. Renaming that to `incoming` is the one step that decides between the old store and
/// the new: the files then move, and whatever a fault leaves of that is done before a store is opened again.
package struct StateFolder: Sendable {
    /// Where the file backend keeps the device key.
    package static let deviceKeyFile: String = "device.key"
    private static let snapshotPrefix: String = "snapshot-"
    static let setAsidePrefix: String = "set-aside-"
    static let storeFile: String = "keystore.db"
    /// The database, and what belongs to it and is useless or harmful to the next one.
    private static let storeFiles: [String] =
        ["", "-wal", "-journal", "-shm"].map { storeFile + $0 } + [deviceKeyFile]
    /// In `incoming`, the folder that takes the old store's files. While it is there, no new file has moved.
    private static let previous: String = "previous"

    let path: String
    private let lock: Descriptor

    /// Makes the folder if it is missing. If another daemon holds it, the error is `EWOULDBLOCK`.
    package init(_ path: String) throws(SystemError) {
        try Files.makeFolder(path, mode: 0o700)
        let lock = try Descriptor(opening: path, flags: O_RDONLY | O_DIRECTORY)
        try systemCall("lock \(path)") { flock(lock.number, LOCK_EX | LOCK_NB) }
        self.path = (try? Files.resolve(path)) ?? path
        self.lock = lock
        for name in try Files.list(path) where name.after(Self.snapshotPrefix) != nil { discard("\(path)/\(name)") }
        discard(staging)
    }

    var store: String { "\(path)/\(Self.storeFile)" }

    var setAside: SetAsideStores { SetAsideStores(folder: path) }

    private var staging: String { "\(path)/staging" }

    private var incoming: String { "\(path)/incoming" }

    /// Whether a store was ever made here. One whose database has gone is an error, not a reason to start afresh.
    func hasStore() throws -> Bool {
        let files = try storeFiles(in: path)
        guard files.isEmpty || files.contains(Self.storeFile) else {
            throw Problem.damaged("\(store) is missing, and other files of the store are there")
        }
        return !files.isEmpty
    }

    /// Lets `build` make a store in an empty folder, given that folder and the store's path in it. If this succeeds,
    /// `finishInstalling` puts it in the old one's place.
    func beginInstalling<Result>(_ build: (_ folder: String, _ store: String) throws -> Result) throws -> Result {
        discard(staging)
        try Files.makeFolder(staging, mode: 0o700)
        defer { discard(staging) }
        let result = try build(staging, "\(staging)/\(Self.storeFile)")
        if try !storeFiles(in: path).isEmpty { try Files.makeFolder("\(staging)/\(Self.previous)", mode: 0o700) }
        try Files.synchronize(staging)
        try Files.move(staging, to: incoming)
        return result
    }

    /// Does nothing unless a new store waits. Returns where the old one went, if it moved one.
    func finishInstalling() throws -> String? {
        guard try Files.status(of: incoming) != nil else { return nil }
        let previous = "\(incoming)/\(Self.previous)"
        var aside: String?
        if try Files.status(of: previous) != nil {
            for folder in [previous, path] { try Files.synchronize(folder) }
            try moveStore(from: path, to: previous)
            var name = "\(path)/\(Self.setAsidePrefix)\(Clocks.wall)"
            while try Files.status(of: name) != nil { name += "+" }
            try Files.move(previous, to: name)
            aside = name
        }
        // Were `previous` to come back after a power cut, the new store would be taken for the old.
        for folder in [path, incoming] { try Files.synchronize(folder) }
        try moveStore(from: incoming, to: path)
        try Files.remove(incoming)
        return aside
    }

    /// Has `copy` write the database to the path that it is given, and gives `body` the paths of all that a backup needs.
    func withSnapshot(_ copy: (String) throws -> Void, _ body: ([String]) throws -> Void) throws {
        let folder = "\(path)/\(Self.snapshotPrefix)\(UInt64.random(in: 0 ... .max))"
        try Files.makeFolder(folder, mode: 0o700)
        defer { discard(folder) }
        // The key comes first. A reset that replaces it closes the store before that, and then `copy` fails.
        for name in try present([Self.deviceKeyFile], in: path) {
            try Files.link("\(path)/\(name)", as: "\(folder)/\(name)")
        }
        try copy("\(folder)/\(Self.storeFile)")
        try body(present([Self.storeFile, Self.deviceKeyFile], in: folder).map { "\(folder)/\($0)" })
    }

    /// What is wrong with the folder of a store that is open, and what to do.
    func problem() -> String? { permissionProblem() ?? diskProblem() }

    private func permissionProblem() -> String? {
        for (file, forbidden, wanted) in [(path, 0o022 as mode_t, "700"), (store, 0o077, "600")] {
            guard let status = try? Files.status(of: file), status.mode & forbidden != 0 else { continue }
            return
                "Other users have access to \(file) (mode \(String(status.mode, radix: 8))). Run `chmod \(wanted)` on it."
        }
        return nil
    }

    private func diskProblem() -> String? {
        var disk = statvfs()
        do {
            try systemCall("write to \(store)") { access(store, W_OK) }
            // Some file systems give no size.
            guard fstatvfs(lock.number, &disk) == 0, disk.f_blocks > 0, disk.f_bavail == 0 else { return nil }
            throw SystemError("write to \(store)", code: ENOSPC)
        } catch {
            return KeystoreError(error).problem
        }
    }

    private func moveStore(from source: String, to destination: String) throws {
        let names = try storeFiles(in: source)
        // A power cut in the middle of a move may leave a file in both folders.
        let losesNothing = try present(names, in: destination).allSatisfy { name in
            try Files.read("\(source)/\(name)", limit: 1 << 32) == Files.read("\(destination)/\(name)", limit: 1 << 32)
        }
        guard losesNothing else {
            throw KeystoreError.backendUnavailable(
                reason: "An interrupted reset would move the store in \(source) over the one in \(destination). "
                    + "Stop the daemon, and move away the one that you do not want.")
        }
        for name in names { try Files.move("\(source)/\(name)", to: "\(destination)/\(name)") }
        try Files.synchronize(destination)
    }

    /// Removes a folder of work in progress. What cannot be removed now is tried again at the next start.
    private func discard(_ folder: String) {
        for name in (try? Files.list(folder)) ?? [] { try? Files.remove("\(folder)/\(name)") }
        try? Files.remove(folder)
    }

    private func storeFiles(in folder: String) throws -> [String] { try present(Self.storeFiles, in: folder) }

    private func present(_ names: [String], in folder: String) throws -> [String] {
        try names.filter { try Files.status(of: "\(folder)/\($0)") != nil }
    }
}
