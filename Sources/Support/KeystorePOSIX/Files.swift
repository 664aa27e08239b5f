import Glibc

/// What `stat` says of a file.
package struct FileStatus: Sendable {
    package enum Kind: Sendable { case regular, folder, socket, characterDevice, blockDevice, other }

    package let kind: Kind
    /// The permission bits alone.
    package let mode: mode_t
    package let owner: uid_t
    package let group: gid_t
    package let size: Int
    package let inode: UInt
    /// How many names it has.
    package let links: Int
    package let device: dev_t
    /// In seconds since 1970.
    package let modified: Int

    init(_ status: stat) {
        kind =
            switch status.st_mode & S_IFMT {
            case S_IFREG: .regular
            case S_IFDIR: .folder
            case S_IFSOCK: .socket
            case S_IFCHR: .characterDevice
            case S_IFBLK: .blockDevice
            default: .other
            }
        mode = status.st_mode & 0o7777
        owner = status.st_uid
        group = status.st_gid
        size = status.st_size
        inode = status.st_ino
        links = Int(clamping: status.st_nlink)
        device = status.st_dev
        modified = status.st_mtim.tv_sec
    }

    package func isSameFile(as other: FileStatus?) -> Bool { device == other?.device && inode == other?.inode }
}

/// Operations on paths.
package enum Files {
    /// Nil means that nothing is there. Any other failure is an error, so that "cannot tell" never reads as "absent".
    package static func status(of path: String) throws(SystemError) -> FileStatus? {
        var status = stat()
        do {
            try systemCall("examine \(path)") { stat(path, &status) }
        } catch {
            if error.code == ENOENT { return nil }
            throw error
        }
        return FileStatus(status)
    }

    /// The absolute path of something that exists, with no symbolic link in it.
    package static func resolve(_ path: String) throws(SystemError) -> String {
        guard let resolved = realpath(path, nil) else { throw SystemError("resolve \(path)") }
        defer { free(resolved) }
        guard let text = String(validatingCString: resolved) else { throw SystemError("resolve \(path)", code: EILSEQ) }
        return text
    }

    /// Reads a file that is not secret.
    package static func read(_ path: String, limit: Int) throws(SystemError) -> [UInt8] {
        try Descriptor(opening: path).readToEnd(limit: limit)
    }

    /// The names in a folder, in byte order.
    package static func list(_ folder: String) throws(SystemError) -> [String] {
        guard let stream = opendir(folder) else { throw SystemError("list \(folder)") }
        defer { closedir(stream) }
        let nameOffset = MemoryLayout<dirent>.offset(of: \.d_name) ?? 0
        var names: [String] = []
        while true {
            errno = 0
            guard let entry = readdir(stream) else { break }
            names.append(String(cString: (UnsafeRawPointer(entry) + nameOffset).assumingMemoryBound(to: CChar.self)))
        }
        guard errno == 0 else { throw SystemError("list \(folder)") }
        return names.filter { $0 != "." && $0 != ".." }.sorted { $0.utf8.lexicographicallyPrecedes($1.utf8) }
    }

    /// Makes a folder with exactly this mode, and its missing parents with 0755. One that exists is left as it is.
    package static func makeFolder(_ path: String, mode: mode_t) throws(SystemError) {
        guard try status(of: path) == nil else {
            // Its maker may have been stopped before the sync, and then has put nothing in it.
            if isEmptyFolder(path) { try synchronizeIfAble(parent(of: path)) }
            return
        }
        try makeFolder(parent(of: path), mode: 0o755)
        do {
            try systemCall("make the folder \(path)") { mkdir(path, mode) }
        } catch {
            // Another process is making the same folder.
            guard error.code == EEXIST, try status(of: path) != nil else { throw error }
            return try synchronizeIfAble(parent(of: path))
        }
        try systemCall("set the mode of \(path)") { chmod(path, mode) }
        try synchronize(parent(of: path))
    }

    package static func move(_ path: String, to destination: String) throws(SystemError) {
        try systemCall("move \(path) to \(destination)") { rename(path, destination) }
    }

    package static func link(_ path: String, as destination: String) throws(SystemError) {
        try systemCall("link \(path) as \(destination)") { Glibc.link(path, destination) }
    }

    /// Removes a file or an empty folder, if it is there.
    package static func remove(_ path: String) throws(SystemError) {
        try systemCall("remove \(path)") { Glibc.remove(path) == 0 || errno == ENOENT ? 0 : -1 }
    }

    /// Makes changes to a folder's entries durable.
    package static func synchronize(_ folder: String) throws(SystemError) {
        try Descriptor(opening: folder, flags: O_RDONLY | O_DIRECTORY).synchronize()
    }

    /// The same for entries that another process made, in a folder that may be read-only or not this user's to read.
    package static func synchronizeIfAble(_ folder: String) throws(SystemError) {
        do {
            try synchronize(folder)
        } catch {
            guard [EACCES, EINVAL, EROFS].contains(error.code) else { throw error }
        }
    }

    private static func isEmptyFolder(_ path: String) -> Bool {
        guard let stream = opendir(path) else { return false }
        defer { closedir(stream) }
        // Two entries are "." and "..".
        return (0..<3).contains { _ in readdir(stream) == nil }
    }

    package static func parent(of path: String) -> String {
        let slash = UInt8(ascii: "/")
        var bytes = Array(path.utf8)
        while bytes.count > 1, bytes.last == slash { bytes.removeLast() }
        guard let last = bytes.lastIndex(of: slash) else { return "." }
        return String(decoding: bytes[..<max(last, 1)], as: UTF8.self)
    }

    /// A path's last part. Empty if it has none.
    package static func name(of path: String) -> String { String(path.split(separator: "/").last ?? "") }
}
