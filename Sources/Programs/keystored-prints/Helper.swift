import CommandKit
import Glibc
import KeystorePOSIX

/// Answers one question on each connection: a uid in four bytes, big-endian. The answer is a byte of length and the
/// digest, which is empty if the user has no prints. If they cannot be read, there is no answer.
@main
enum Helper {
    private static let program: Program = Declaration.program
    private static let idleTime: Duration = .seconds(30)
    private static let timeout: Duration = .seconds(2)

    static func main() {
        let invocation = program.readCommandLineOrExit()
        do {
            let folder = try invocation.required(Declaration.folder)
            if let path = invocation[Declaration.socket] {
                try serve(folder, on: listen(at: path, for: invocation[Declaration.user]), idleTime: nil)
            } else {
                try serve(folder, on: passedSocket(), idleTime: idleTime)
            }
        } catch {
            program.exit(.failed, "\(error).", nextStep: "Run it as root, on a socket that nothing else uses.")
        }
    }

    private static func passedSocket() throws(SystemError) -> Descriptor {
        guard let listener = try ActivatedSocket.take() else {
            program.exit(
                .usage, "there is no socket to listen on.", nextStep: "Start keystored-prints.socket, or give --socket."
            )
        }
        return listener
    }

    private static func listen(at path: String, for user: String?) throws(SystemError) -> Descriptor {
        guard let uid = user == nil ? geteuid() : user.flatMap({ getpwnam($0)?.pointee.pw_uid }) else {
            program.exit(.usage, "--user names no user.", nextStep: "Give the name of the user that keystored runs as.")
        }
        umask(0o077)
        try Files.makeFolder(Files.parent(of: path), mode: 0o755)
        let listener = try UnixSocket.listen(at: path, mode: 0o600)
        try systemCall("set the owner of \(path)") { lchown(path, uid, gid_t.max) }
        program.tell("Listening at \(path).")
        return listener
    }

    private static func serve(_ folder: String, on listener: Descriptor, idleTime: Duration?) throws(SystemError) {
        while try Poll.wait(for: [(listener, .input)], until: idleTime.map { Clocks.monotonic + $0 })[0] {
            guard let socket = UnixSocket.acceptIfAble(on: listener) else { continue }
            do {
                guard let uid = try question(on: socket) else { continue }
                let digest = try Prints.digest(of: uid, in: folder)
                try UnixSocket.send([UInt8(digest.count)] + digest, on: socket, by: Clocks.monotonic + timeout)
            } catch {
                program.tell("\(error).")
            }
        }
    }

    private static func question(on socket: Descriptor) throws(SystemError) -> UInt32? {
        guard try Poll.wait(for: [(socket, .input)], until: Clocks.monotonic + timeout)[0] else { return nil }
        var bytes = [UInt8](repeating: 0, count: 5)
        let count = try systemCall("read a question") { recv(socket.number, &bytes, 5, Int32(MSG_DONTWAIT)) }
        return count == 4 ? bytes.prefix(4).reduce(0) { $0 << 8 | UInt32($1) } : nil
    }
}
