import Glibc
import KeystoreCryptography
import KeystorePOSIX

/// Digests the files that fprintd keeps for one user, at USER/DRIVER/DEVICE/FINGER.
///
/// A file counts with its path, its bytes and the time when it was written. The time matters for readers that match on
/// their own chip: their file only names a slot, and can come out the same for another finger.
struct Prints {
    private static let maxDepth: Int = 4
    private static let maxEntries: Int = 512
    private static let maxFileSize: Int = 4 << 20

    private var entries: Int = 0
    /// A hash of each file, in the order of their paths.
    private var hashes: [UInt8] = []

    /// Empty if the user has no prints. That ends fingerprint approval of their keys for good, so any doubt is an error:
    /// a directory service may be down, or `folder` not mounted.
    static func digest(of uid: UInt32, in folder: String) throws -> [UInt8] {
        guard let name = getpwuid(uid)?.pointee.pw_name.flatMap({ String(validatingCString: $0) }),
            !["", ".", ".."].contains(name), !name.utf8.contains(UInt8(ascii: "/"))
        else { throw SystemError("find the name of uid \(uid)", code: ENOENT) }
        let root = try Descriptor(opening: folder, flags: O_RDONLY | O_DIRECTORY)
        let own: Descriptor
        do {
            own = try open(name, in: root)
        } catch {
            if error.code == ENOENT { return [] }
            throw error
        }
        var prints = Prints()
        try prints.add(folder: own, at: [])
        return prints.hashes.isEmpty ? [] : try HashFunction.sha256.hash(prints.hashes)
    }

    /// Follows no symbolic link, and does not wait for a FIFO's writer.
    private static func open(_ name: String, in folder: Descriptor) throws(SystemError) -> Descriptor {
        let path = "\(folder.name)/\(name)"
        let flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC
        return Descriptor(owning: try systemCall("open \(path)") { openat(folder.number, name, flags) }, name: path)
    }

    private mutating func add(folder: Descriptor, at path: [String]) throws {
        for name in try Files.list("/proc/self/fd/\(folder.number)") {
            entries += 1
            guard entries <= Self.maxEntries, path.count < Self.maxDepth else {
                throw SystemError("digest \(folder.name), which holds more than fprintd would write", code: EFBIG)
            }
            let entry = try Self.open(name, in: folder)
            switch try entry.status().kind {
            case .folder: try add(folder: entry, at: path + [name])
            case .regular: try add(file: entry, at: path + [name])
            default: throw SystemError("digest \(entry.name), which is not a file", code: EINVAL)
            }
        }
    }

    private mutating func add(file: Descriptor, at path: [String]) throws {
        var status = stat()
        try systemCall("examine \(file.name)") { fstat(file.number, &status) }
        let heading = "\(path.joined(separator: "/"))\0\(status.st_mtim.tv_sec)\0\(status.st_mtim.tv_nsec)\0"
        hashes += try HashFunction.sha256.hash(Array(heading.utf8) + file.readToEnd(limit: Self.maxFileSize))
    }
}
