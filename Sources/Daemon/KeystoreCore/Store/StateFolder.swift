import Glibc
import POSIX

/// The folder that holds a store, locked against a second daemon for as long as this value lives.
package struct StateFolder: Sendable {
    /// Where the file backend keeps the device key.
    package static let deviceKeyFile: String = "device.key"
    private static let snapshotPrefix: String = "snapshot-"
    private static let storeFile: String = "keystore.db"
    /// What belongs to a store beside its database, and is useless or harmful to the next one.
    private static let companions: [String] = [
        storeFile + "-wal", storeFile + "-journal", storeFile + "-shm", deviceKeyFile,
    ]

    let path: String
    private let lock: Descriptor

    /// Makes the folder if it is missing. If another daemon holds it, the error is `EWOULDBLOCK`.
    package init(_ path: String) throws(SystemError) {
        try Files.makeFolder(path, mode: 0o700)
        let lock: Descriptor = try Descriptor(opening: path, flags: O_RDONLY | O_DIRECTORY)
        try systemCall("lock \(path)") { flock(lock.number, LOCK_EX | LOCK_NB) }
        self.path = Self.absolute(path)
        self.lock = lock
        for name in try Files.list(path) where name.after(Self.snapshotPrefix) != nil {
            removeSnapshot("\(path)/\(name)")
        }
    }

    var store: String { "\(path)/\(Self.storeFile)" }

    private var staging: String { "\(path)/staging" }

    /// Whether a store was ever made here. One whose database has gone is an error, not a reason to start afresh.
    func hasStore() throws -> Bool {
        if try Files.status(of: store) != nil { return true }
        guard try Files.status(of: staging) != nil || present(Self.companions, in: path).isEmpty else {
            throw Problem.damaged("\(store) is missing, and other files of the store are there")
        }
        return false
    }

    /// Lets `build` make a store in an empty folder, given that folder and the store's path in it. Only then does the
    /// new store take the old one's place. Returns where the old one went, if there was anything.
    ///
    /// A crash leaves the old store, or none, or the new one, and never deletes a file of the old one.
    func install(_ build: (_ folder: String, _ store: String) throws -> Void) throws -> String? {
        try clearStaging()
        try Files.makeFolder(staging, mode: 0o700)
        defer { try? clearStaging() }
        try build(staging, "\(staging)/\(Self.storeFile)")
        let aside: String? = try setAside()
        for name in try present(Self.companions + [Self.storeFile], in: staging) {
            try Files.move("\(staging)/\(name)", to: "\(path)/\(name)")
            try Files.synchronize(path)
        }
        return aside
    }

    /// Has `copy` write the database to the path that it is given, and gives `body` the paths of all that a backup needs.
    func withSnapshot(_ copy: (String) throws -> Void, _ body: ([String]) throws -> Void) throws {
        let folder: String = "\(path)/\(Self.snapshotPrefix)\(UInt64.random(in: 0 ... .max))"
        try Files.makeFolder(folder, mode: 0o700)
        defer { removeSnapshot(folder) }
        // The key comes first. A reset that replaces it closes the store before that, and then `copy` fails.
        for name in try present([Self.deviceKeyFile], in: path) {
            try Files.link("\(path)/\(name)", as: "\(folder)/\(name)")
        }
        try copy("\(folder)/\(Self.storeFile)")
        try body(present([Self.storeFile, Self.deviceKeyFile], in: folder).map { "\(folder)/\($0)" })
    }

    /// What is wrong with who can reach the folder and the store, and what to do.
    func permissionProblem() -> String? {
        for (file, forbidden, wanted) in [(path, 0o022 as mode_t, "700"), (store, 0o077, "600")] {
            guard let status = try? Files.status(of: file), status.mode & forbidden != 0 else { continue }
            return
                "Other users have access to \(file) (mode \(String(status.mode, radix: 8))). Run `chmod \(wanted)` on it."
        }
        return nil
    }

    private func setAside() throws -> String? {
        let companions: [String] = try present(Self.companions, in: path)
        let hasStore: Bool = try Files.status(of: store) != nil
        guard hasStore || !companions.isEmpty else { return nil }
        var aside: String = "\(path)/set-aside-\(Clocks.wall)"
        while try Files.status(of: aside) != nil { aside += "+" }
        try Files.makeFolder(aside, mode: 0o700)
        // The companions are in both places while the store moves, so that it is whole wherever a crash finds it.
        for name in companions { try Files.link("\(path)/\(name)", as: "\(aside)/\(name)") }
        try Files.synchronize(aside)
        if hasStore { try Files.move(store, to: "\(aside)/\(Self.storeFile)") }
        try Files.synchronize(aside)
        try Files.synchronize(path)
        for name in companions { try Files.remove("\(path)/\(name)") }
        try Files.synchronize(path)
        return aside
    }

    private func clearStaging() throws {
        for name in try present(Self.companions + [Self.storeFile], in: staging) {
            try Files.remove("\(staging)/\(name)")
        }
        try Files.remove(staging)
    }

    /// What cannot be removed now is tried again at the next start.
    private func removeSnapshot(_ folder: String) {
        for name in Self.companions + [Self.storeFile] { try? Files.remove("\(folder)/\(name)") }
        try? Files.remove(folder)
    }

    private static func absolute(_ path: String) -> String {
        guard let resolved = realpath(path, nil) else { return path }
        defer { free(resolved) }
        return String(cString: resolved)
    }

    private func present(_ names: [String], in folder: String) throws -> [String] {
        try names.filter { try Files.status(of: "\(folder)/\($0)") != nil }
    }
}
