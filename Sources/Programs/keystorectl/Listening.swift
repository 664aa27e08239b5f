import CommandKit
import Glibc
import KeystorePOSIX

extension Context {
    /// Runs `serve` on the socket that systemd has passed, or else on one of its own, which it removes afterwards.
    /// `serve` calls `announce` once it is ready.
    func listening(
        _ kind: UnixSocket.Kind = .stream, at option: Option, orElse usualPath: @autoclosure () throws -> String,
        _ serve: (_ listener: Descriptor, _ announce: () -> Void) throws -> Void
    ) throws {
        if let listener = try ActivatedSocket.take(kind) {
            guard invocation[option] == nil else {
                throw UsageError(
                    "systemd passed a socket, and \(option.spelling) names another",
                    nextStep: "Remove \(option.spelling) from the unit.")
            }
            return try serve(listener) {}
        }
        let path = try invocation[option] ?? usualPath()
        let listener: Descriptor
        do {
            listener = try UnixSocket.listen(kind, at: path, mode: 0o600)
        } catch {
            let another = "another path with \(option.spelling)."
            throw Failure(
                cause: error.description,
                nextStep: error.code == EADDRINUSE
                    ? "Use the one that listens there, or name \(another)" : "Name \(another)")
        }
        let inode = try Files.status(of: path)?.inode
        defer {
            if (try? Files.status(of: path))?.inode == inode { try? Files.remove(path) }
        }
        try serve(listener) { invocation.tell("listening at \(path)") }
    }
}
