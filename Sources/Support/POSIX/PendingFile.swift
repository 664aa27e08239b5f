internal import CShim
import Glibc

/// A file that appears at its path whole, or not at all.
///
/// It has no name while it is written, so even a killed process leaves nothing behind. On a file system without
/// `O_TMPFILE` it has a hidden name instead, which only an orderly exit removes.
package final class PendingFile {
    package let descriptor: Descriptor
    private let path: String
    private let hiddenPath: String
    private var hasHiddenName: Bool = false

    /// The umask applies to `mode`.
    package init(at path: String, mode: mode_t) throws(SystemError) {
        let folder: String = Files.parent(of: path)
        let hiddenPath: String = "\(folder)/.partial-\(UInt64.random(in: 0 ... .max).bigEndianBytes.hex)"
        var number: Int32 = access("/proc/self/fd", X_OK) == 0 ? shim_open_unnamed_file(folder, mode) : -1
        if number == -1 {
            number = try systemCall("create \(path)") {
                open(hiddenPath, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode)
            }
            hasHiddenName = true
        }
        self.path = path
        self.hiddenPath = hiddenPath
        self.descriptor = Descriptor(owning: number, name: path)
    }

    deinit {
        if hasHiddenName { unlink(hiddenPath) }
    }

    /// Puts the file in place of whatever is at its path, durably.
    package func commit() throws(SystemError) {
        try descriptor.synchronize()
        if !hasHiddenName {
            try systemCall("create \(path)") {
                linkat(AT_FDCWD, "/proc/self/fd/\(descriptor.number)", AT_FDCWD, hiddenPath, AT_SYMLINK_FOLLOW)
            }
            hasHiddenName = true
        }
        try systemCall("create \(path)") { rename(hiddenPath, path) }
        hasHiddenName = false
        do {
            try Files.synchronize(Files.parent(of: path))
        } catch {
            // A drop-box folder can be written but not opened.
            if error.code != EACCES { throw error }
        }
    }
}
