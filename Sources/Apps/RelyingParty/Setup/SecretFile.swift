import Glibc
import KeystorePOSIX
import KeystoreText
import SecretMemory

/// A file that holds a key or a token of the server.
enum SecretFile {
    /// Refuses one to which other users have access. Its group may read it.
    static func read(_ path: String) throws -> SecretBytes {
        let file = try Descriptor(opening: path)
        let mode = try file.status().mode
        guard mode & 0o027 == 0 else {
            throw SetupError(
                "other users have access to \(path) (mode \(String(mode, radix: 8)))", nextStep: "Run chmod 600 on it.")
        }
        return try SecretBytes(readingToEndOf: file, limit: 64 * 1024)
    }

    /// One word of visible ASCII, long enough not to be guessed.
    static func token(in path: String) throws -> SecretBytes {
        let token = try read(path).text(of: path).withoutSurroundingBlanks
        guard token.count >= 16, token.withBytes({ $0.allSatisfy { (0x21...0x7E).contains($0) } }) else {
            throw SetupError(
                "\(path) does not hold one word of at least 16 ASCII characters",
                nextStep: "Fill it from 'openssl rand -hex 32'.")
        }
        return token
    }

    /// Returns whether it made the file.
    static func createIfAbsent(at path: String, content: () throws -> SecretBytes) throws -> Bool {
        // Of two that start at once, the second must not replace what the first has already used.
        let folder = try Descriptor(opening: Files.parent(of: path), flags: O_RDONLY | O_DIRECTORY)
        defer { withExtendedLifetime(folder) {} }
        try systemCall("lock \(folder.name)") { flock(folder.number, LOCK_EX) }
        guard try Files.status(of: path) == nil else {
            // Its maker may have been stopped before the sync, and the caller is about to rely on it.
            try Files.synchronizeIfAble(folder.name)
            return false
        }
        let file = try PendingFile(at: path, mode: 0o600)
        try file.descriptor.write(content())
        try file.commit()
        return true
    }
}
