import Glibc
import KeystorePOSIX

/// Where a command's result goes: standard output, a pipe or a device, or a file that appears whole or not at all.
package struct Output {
    package let descriptor: Descriptor
    private let pending: PendingFile?

    /// No path, or `-`, is standard output. A file takes after the one that it replaces, but a secret's has at most the
    /// mode 0600. Without `trustsFolderOwner`, owning the folder does not entitle another user to own the result.
    package init(path: String?, isSecret: Bool = false, trustsFolderOwner: Bool = true) throws(SystemError) {
        guard let path, path != "-" else {
            descriptor = .standardOutput
            pending = nil
            return
        }
        if let number = Self.inheritedDescriptor(named: path) {
            // One that closes on exec was not inherited: it is this process's own socket or input.
            guard fcntl(number, F_GETFD) == 0 else { throw SystemError("open \(path)", code: EBADF) }
            descriptor = Descriptor(borrowing: number, name: path)
            pending = nil
            return
        }
        let existing = try Files.status(of: path)
        guard existing == nil || existing?.kind == .regular else {
            descriptor = try Descriptor(opening: path, flags: O_WRONLY)
            pending = nil
            return
        }
        let target = try existing == nil ? path : Self.replaceableTarget(of: path)
        let file = try PendingFile(at: target, mode: existing == nil && !isSecret ? 0o666 : 0o600)
        if let existing {
            // Whoever can write to a folder may have put a file or a link there, in order to own what is written.
            let openings = isSecret ? S_IWGRP | S_IWOTH : S_ISVTX
            let mayBePlanted = [path, target].contains { name in
                guard let folder = try? Files.status(of: Files.parent(of: name)) else { return true }
                return folder.owner == existing.owner ? !trustsFolderOwner : folder.mode & openings != 0
            }
            if existing.owner == geteuid() || !mayBePlanted { try file.inherit(from: existing, isSecret: isSecret) }
        }
        if let hiddenPath = file.hiddenPath { Interruption.remove(hiddenPath) }
        descriptor = file.descriptor
        pending = file
    }

    /// Fails if writing is bound to: the descriptor is read-only, its device takes nothing, or its reader has left.
    package func checkWritable() throws(SystemError) {
        let action = "write to \(descriptor.name)"
        guard try !Poll.wait(for: [(descriptor, .hangUp)], until: Clocks.monotonic)[0] else {
            throw SystemError(action, code: EPIPE)
        }
        try systemCall(action) { write(descriptor.number, "", 0) }
    }

    /// Until this is called, a file's path is as it was.
    package func finish() throws(SystemError) {
        try pending?.commit()
    }

    /// These names mean the open descriptor. Opening them anew would lose its position, and replacing the file behind
    /// them would lose what others wrote there.
    static func inheritedDescriptor(named path: String) -> Int32? {
        if path == "/dev/stdout" { return STDOUT_FILENO }
        if path == "/dev/stderr" { return STDERR_FILENO }
        return ["/dev/fd/", "/proc/self/fd/"].first(where: path.hasPrefix).flatMap { Int32(path.dropFirst($0.count)) }
    }

    /// As with a shell's `>`, a symbolic link is followed and a read-only file is refused.
    private static func replaceableTarget(of path: String) throws(SystemError) -> String {
        try systemCall("write to \(path)") { access(path, W_OK) }
        return try Files.resolve(path)
    }
}

extension Descriptor {
    /// A command's input. No path, or `-`, is standard input.
    package static func input(path: String?) throws(SystemError) -> Descriptor {
        guard let path, path != "-" else { return .standardInput }
        let input = try Descriptor(opening: path)
        guard try input.status().kind != .folder else { throw SystemError("read \(path)", code: EISDIR) }
        return input
    }

    /// The next `count` bytes, or those at `offset`. Fewer only if the input ends first.
    package func read(upTo count: Int, at offset: Int? = nil) throws -> [UInt8] {
        var bytes = [UInt8](repeating: 0, count: count)
        let filled = try bytes.withUnsafeMutableBytes { try fill($0, at: offset) }
        return Array(bytes[..<filled])
    }
}
