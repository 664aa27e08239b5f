import Glibc
import KeystorePOSIX

extension Configuration {
    /// The vendor's folder, then the administrator's.
    package static let systemFolders: [String] = ["/usr/share/keystored/policies", "/etc/keystored/policies"]

    /// Throws a `PolicyError` with every fault. Only the system's folders may be missing.
    package static func load(from folders: [String]) throws(PolicyError) -> Configuration {
        try PolicyFolders(folders).configuration
    }
}

/// The policy files of some folders, read by systemd's rules for drop-ins.
package struct PolicyFolders {
    private static let maxFileSize: Int = 1 << 20

    /// In the order in which they were read, without those that are overridden or masked.
    package private(set) var files: [String] = []
    package private(set) var configuration: Configuration = Configuration()

    package init(_ folders: [String]) throws(PolicyError) {
        try self.init(folders, mayBeMissing: folders == Configuration.systemFolders)
    }

    init(_ folders: [String], mayBeMissing: Bool) throws(PolicyError) {
        var builder = ConfigurationBuilder()
        var paths: [[UInt8]: String] = [:]
        for folder in folders {
            do {
                for name in try Files.list(folder) where name.lowercased().hasSuffix(".conf") {
                    if name.utf8.first == UInt8(ascii: ".") { continue }
                    paths[Array(name.utf8)] = folder.hasSuffix("/") ? folder + name : "\(folder)/\(name)"
                }
            } catch {
                if error.code == ENOENT, mayBeMissing { continue }
                builder.faults.append(
                    UnplacedFault(
                        "the policy folder cannot be listed: \(error.reason)",
                        "Name a folder that exists and can be read; an empty one means the defaults."
                    ).at(Place(file: folder)))
            }
        }
        for (_, path) in paths.sorted(by: { $0.key.lexicographicallyPrecedes($1.key) }) {
            do {
                guard let bytes = try Self.contents(of: path) else { continue }
                files.append(path)
                builder.read(try INILine.split(bytes), from: path)
            } catch {
                builder.faults.append(error.at(Place(file: path)))
            }
        }
        configuration = try builder.finish()
    }

    /// Nil for a mask.
    private static func contents(of path: String) throws(UnplacedFault) -> [UInt8]? {
        do throws(SystemError) {
            // Without O_NONBLOCK, a FIFO would hang the reader.
            let file = try Descriptor(opening: path, flags: O_RDONLY | O_NONBLOCK)
            let status = try file.status()
            if status.kind == .regular { return try file.readToEnd(limit: maxFileSize) }
            if status.kind == .characterDevice, try Files.status(of: "/dev/null")?.inode == status.inode { return nil }
        } catch {
            throw UnplacedFault(
                "the file cannot be read: \(error.reason)",
                "Make it a text file of at most 1 MiB that the daemon's user can read, or remove it.")
        }
        throw UnplacedFault("this is not a regular file", "Remove it, or give it a name that does not end in .conf.")
    }
}
