import Glibc
import KeystorePOSIX

/// An open `/proc/PID`. All that is read through it is about one process, even if the pid passes to another.
package struct ProcessFolder {
    private let folder: Descriptor

    package init(pid: Int32) throws(SystemError) { try self.init(path: "/proc/\(pid)") }

    package init(path: String) throws(SystemError) {
        folder = try Descriptor(opening: path, flags: O_RDONLY | O_DIRECTORY)
    }

    package func read(_ name: String) throws(SystemError) -> [UInt8] {
        let path = "\(folder.name)/\(name)"
        let number = try systemCall("open \(path)") { openat(folder.number, name, O_RDONLY | O_CLOEXEC) }
        // The largest is `status`, with up to 65,536 groups.
        return try Descriptor(owning: number, name: path).readToEnd(limit: 1 << 20)
    }

    /// Nil if the kernel was built without what the file describes.
    package func readIfPresent(_ name: String) throws(SystemError) -> [UInt8]? {
        do {
            return try read(name)
        } catch {
            // A process that has gone lacks every file, and that stays an error.
            guard error.code == ENOENT else { throw error }
            _ = try read("stat")
            return nil
        }
    }

    /// The sandboxed app that it is, or says that it is, part of. The daemon's choice of an owner is stricter.
    package func app() throws(SystemError) -> String? {
        let label = (try? read("attr/current")).flatMap(SecurityLabel.read)
        // Read last, so that a process which has gone is an error.
        let cgroup = ControlGroup(listing: try read("cgroup"), root: ControlGroup.systemRoot())
        return label.flatMap(AppID.ofSnap(tag:)) ?? cgroup.app ?? cgroup.claimedApp
    }

    /// Its real, effective, saved and file system uids, and its pid in each namespace from that of `/proc` inward.
    package func ids() throws(SystemError) -> (uids: [UInt32], pids: [UInt32]) {
        let lines = try read("status").split(separator: UInt8(ascii: "\n"))
        func numbers(after label: String) -> [UInt32] {
            let line = lines.last { $0.starts(with: label.utf8) } ?? []
            return line.split(separator: UInt8(ascii: "\t")).compactMap { UInt32(String(decoding: $0, as: UTF8.self)) }
        }
        return (numbers(after: "Uid:"), numbers(after: "NSpid:"))
    }
}
