internal import CKeystoreShim
import Glibc

/// Sockets in the file system.
package enum UnixSocket {
    package enum Kind: Sendable {
        case stream
        /// Each send is received whole, and apart from the others.
        case packets

        var type: Int32 { Int32((self == .stream ? SOCK_STREAM : SOCK_SEQPACKET).rawValue) }
    }

    /// Who was at the other end when the connection was made, as the kernel tells it.
    package struct Credentials: Sendable {
        /// 0 when the process is outside this process's PID namespace.
        package let pid: pid_t
        package let uid: uid_t
        package let gid: gid_t
    }

    /// Waits for a place in a full backlog until `deadline`, on `Clocks.monotonic`, and by default for 10 s.
    package static func connect(_ kind: Kind = .stream, to path: String, by deadline: Duration? = nil)
        throws(SystemError) -> Descriptor
    {
        let deadline = deadline ?? Clocks.monotonic + .seconds(10)
        let socket = try make(kind, name: path, flags: 0)
        try call("connect to \(path)", at: path) { address, length in
            // Set at each try, so that signals do not prolong the wait, and never to zero, which means no limit.
            // Sends do not block, so it affects nothing else.
            let left = max(deadline - Clocks.monotonic, .milliseconds(1)).asTimespec
            var timeout = timeval(tv_sec: left.tv_sec, tv_usec: left.tv_nsec / 1000)
            let size = socklen_t(MemoryLayout<timeval>.size)
            guard setsockopt(socket.number, SOL_SOCKET, SO_SNDTIMEO, &timeout, size) == 0 else { return -1 }
            return Glibc.connect(socket.number, address, length)
        }
        return socket
    }

    /// Listens at `path`, which appears only when it accepts connections and has its mode. It takes the place of a
    /// socket that nothing listens on, and of nothing else.
    package static func listen(_ kind: Kind = .stream, at path: String, mode: mode_t) throws(SystemError) -> Descriptor
    {
        try checkVacant(path)
        let socket = try make(kind, name: path, flags: Int32(SOCK_NONBLOCK.rawValue))
        let draft = path + "~"
        if try Files.status(of: draft)?.kind == .socket { try Files.remove(draft) }
        try call("listen at \(path)", at: draft) { bind(socket.number, $0, $1) }
        try systemCall("set the mode of \(path)") { chmod(draft, mode) }
        try systemCall("listen at \(path)") { Glibc.listen(socket.number, SOMAXCONN) }
        try Files.move(draft, to: path)
        return socket
    }

    /// Fails if `listen` would refuse `path`.
    package static func checkVacant(_ path: String) throws(SystemError) {
        guard let status = try Files.status(of: path) else { return }
        guard status.kind == .socket else { throw SystemError("listen at \(path)", code: EEXIST) }
        do {
            _ = try connect(to: path)
        } catch {
            if error.code == ECONNREFUSED { return }
            guard error.code == EPROTOTYPE else { throw error }
        }
        throw SystemError("listen at \(path)", code: EADDRINUSE)
    }

    package static func accept(on listener: Descriptor) throws(SystemError) -> Descriptor {
        Descriptor(owning: try systemCall("accept a connection") { shim_accept(listener.number) }, name: "the socket")
    }

    /// For a server's loop, which no failure here may end. Nil if no connection can be had now.
    package static func acceptIfAble(on listener: Descriptor) -> Descriptor? {
        do {
            return try accept(on: listener)
        } catch {
            // Out of descriptors or memory, the listener stays readable; without a pause the loop would spin.
            if error.code != EAGAIN && error.code != ECONNABORTED { Clocks.sleep(for: .milliseconds(50)) }
            return nil
        }
    }

    package static func credentials(of socket: Descriptor) throws(SystemError) -> Credentials {
        var pid: pid_t = 0
        var uid: uid_t = 0
        var gid: gid_t = 0
        try systemCall("identify the peer") { shim_peer_credentials(socket.number, &pid, &uid, &gid) }
        return Credentials(pid: pid, uid: uid, gid: gid)
    }

    /// Whether `socket` is connected to `listener`, by whichever of its names, and whichever process made `listener`.
    package static func isConnected(_ socket: Descriptor, to listener: Descriptor) throws(SystemError) -> Bool {
        guard try credentials(of: socket).pid == credentials(of: listener).pid else { return false }
        return try address(of: socket, by: getpeername) == address(of: listener, by: getsockname)
    }

    /// The name in the abstract namespace to which the peer bound its end. Nil if it has none.
    package static func abstractNameOfPeer(of socket: Descriptor) throws(SystemError) -> [UInt8]? {
        let path = try address(of: socket, by: getpeername).dropFirst(MemoryLayout<sa_family_t>.size)
        return path.first == 0 ? Array(path.dropFirst()) : nil
    }

    /// Two sockets that are connected to each other.
    package static func pair(named name: String) throws(SystemError) -> (Descriptor, Descriptor) {
        var pair: [Int32] = [-1, -1]
        try systemCall("make a socket pair") {
            socketpair(AF_UNIX, Int32(SOCK_STREAM.rawValue | SOCK_CLOEXEC.rawValue), 0, &pair)
        }
        return (Descriptor(owning: pair[0], name: name), Descriptor(owning: pair[1], name: name))
    }

    private static func address(
        of socket: Descriptor,
        by query: (Int32, UnsafeMutablePointer<sockaddr>?, UnsafeMutablePointer<socklen_t>?) -> Int32
    ) throws(SystemError) -> [UInt8] {
        var address = [UInt8](repeating: 0, count: MemoryLayout<sockaddr_un>.size)
        var size = socklen_t(address.count)
        try systemCall("examine \(socket.name)") {
            address.withUnsafeMutableBytes {
                query(socket.number, $0.baseAddress?.assumingMemoryBound(to: sockaddr.self), &size)
            }
        }
        return Array(address.prefix(Int(size)))
    }

    /// Sends all of `bytes` by `deadline`, or fails with `ETIMEDOUT`. A closed peer is `EPIPE`, never a signal.
    package static func send(_ bytes: some ByteSource, on socket: Descriptor, by deadline: Duration?)
        throws(SystemError)
    {
        var sent = 0
        while sent < bytes.count {
            do {
                sent += try systemCall("send on \(socket.name)") {
                    bytes.withBytes {
                        Glibc.send(
                            socket.number, $0.baseAddress?.advanced(by: sent), $0.count - sent,
                            Int32(MSG_NOSIGNAL | MSG_DONTWAIT))
                    }
                }
            } catch {
                guard error.code == EAGAIN else { throw error }
                guard try Poll.wait(for: [(socket, .output)], until: deadline)[0] else {
                    throw SystemError("send on \(socket.name)", code: ETIMEDOUT)
                }
            }
        }
    }

    /// Ends the connection in both directions, which wakes any thread that is blocked on it.
    package static func shutDown(_ socket: Descriptor) { shutdown(socket.number, Int32(SHUT_RDWR)) }

    private static func make(_ kind: Kind, name: String, flags: Int32) throws(SystemError) -> Descriptor {
        let type = kind.type | Int32(SOCK_CLOEXEC.rawValue) | flags
        return Descriptor(owning: try systemCall("make a socket") { socket(AF_UNIX, type, 0) }, name: name)
    }

    private static func call(
        _ action: String, at path: String, _ body: (UnsafePointer<sockaddr>, socklen_t) -> Int32
    ) throws(SystemError) {
        var address = sockaddr_un()
        address.sun_family = sa_family_t(AF_UNIX)
        // An empty path or a NUL would name an abstract socket, which anyone can take.
        guard !path.isEmpty, !path.utf8.contains(0) else { throw SystemError(action, code: EINVAL) }
        guard path.utf8.count < MemoryLayout.size(ofValue: address.sun_path) else {
            throw SystemError(action, code: ENAMETOOLONG)
        }
        withUnsafeMutableBytes(of: &address.sun_path) { $0.copyBytes(from: path.utf8) }
        try systemCall(action) {
            withUnsafePointer(to: address) { pointer in
                pointer.withMemoryRebound(to: sockaddr.self, capacity: 1) {
                    body($0, socklen_t(MemoryLayout<sockaddr_un>.size))
                }
            }
        }
    }
}
