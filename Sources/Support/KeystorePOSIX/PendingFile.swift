internal import CKeystoreShim
import Glibc

/// A file that appears at its path whole, or not at all.
///
/// It has no name while it is written. To replace a file it needs a hidden one for a moment, which the path's next
/// writer removes if this one is killed. On a file system without `O_TMPFILE` it has a random hidden name throughout,
/// which only an orderly exit removes.
package final class PendingFile {
    package let descriptor: Descriptor
    private let path: String
    package private(set) var hiddenPath: String?

    /// The umask applies to `mode`.
    package init(at path: String, mode: mode_t) throws(SystemError) {
        let folder = Files.parent(of: path)
        var number = access("/proc/self/fd", X_OK) == 0 ? shim_open_unnamed_file(folder, mode) : -1
        if number == -1 {
            let hiddenPath = Self.randomHiddenPath(for: path)
            number = try systemCall("create \(path)") {
                open(hiddenPath, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode)
            }
            self.hiddenPath = hiddenPath
        }
        self.path = path
        self.descriptor = Descriptor(owning: number, name: path)
    }

    deinit {
        if let hiddenPath { unlink(hiddenPath) }
    }

    /// Removes what a killed writer of `path` left. A live one holds the lock of its file.
    package static func removeLeftover(of path: String) {
        let hiddenPath = usualHiddenPath(for: path)
        guard let file = try? Descriptor(opening: hiddenPath, flags: O_RDONLY | O_NOFOLLOW | O_NONBLOCK),
            (try? file.lock(waiting: .zero) && file.status().inode == Files.status(of: hiddenPath)?.inode) == true
        else { return }
        withExtendedLifetime(file) { _ = unlink(hiddenPath) }
    }

    /// Puts the file in place of whatever is at its path, durably.
    package func commit() throws(SystemError) {
        try descriptor.synchronize()
        Self.removeLeftover(of: path)
        if hiddenPath == nil, try !link(as: path) { hiddenPath = try linkAsHidden() }
        if let hiddenPath { try systemCall("create \(path)") { rename(hiddenPath, path) } }
        hiddenPath = nil
        do {
            try Files.synchronize(Files.parent(of: path))
        } catch {
            // A drop-box folder can be written but not opened.
            if error.code != EACCES { throw error }
        }
    }

    /// Takes the owner, group, mode and ACL of the file that it replaces. A secret stays closed to all but its owner.
    /// What this user or the file system cannot set stays as it is, and so gives others no more than they had.
    package func inherit(from old: FileStatus, isSecret: Bool) throws(SystemError) {
        let own = try descriptor.status()
        let hasGroup = old.group == own.group || fchown(descriptor.number, .max, old.group) == 0
        // Under another group, those who move in or out of it keep only what both sides had.
        let shared = hasGroup ? 0o077 : (old.mode >> 3 & old.mode & 0o007) * 0o011
        let others = !isSecret && shim_copy_acl(path, descriptor.number) == 0 ? shared : 0
        fchmod(descriptor.number, old.mode & (isSecret ? 0o600 : 0o700 | others))
        if old.owner != own.owner { _ = fchown(descriptor.number, old.owner, .max) }
    }

    /// Another writer, or another user's file, may have the usual name.
    private func linkAsHidden() throws(SystemError) -> String {
        _ = try? descriptor.lock(waiting: .zero)
        for name in [Self.usualHiddenPath(for: path), Self.randomHiddenPath(for: path)]
        where try link(as: name) {
            return name
        }
        throw SystemError("create \(path)", code: EEXIST)
    }

    /// False if the name is taken.
    private func link(as name: String) throws(SystemError) -> Bool {
        do {
            try systemCall("create \(path)") {
                linkat(AT_FDCWD, "/proc/self/fd/\(descriptor.number)", AT_FDCWD, name, AT_SYMLINK_FOLLOW)
            }
            return true
        } catch {
            guard error.code == EEXIST else { throw error }
            return false
        }
    }

    /// What `commit` takes for a leftover, and removes.
    package static func usualHiddenPath(for path: String) -> String {
        let name = Array(Array(path.utf8).split(separator: UInt8(ascii: "/")).last?.prefix(200) ?? [])
        return "\(Files.parent(of: path))/.partial-\(String(decoding: name, as: UTF8.self))"
    }

    private static func randomHiddenPath(for path: String) -> String {
        "\(Files.parent(of: path))/.partial-\(String(UInt64.random(in: 0 ... .max), radix: 16))"
    }
}
