import Glibc

/// The socket that a service manager passes, as sd_listen_fds(3) describes.
package enum ActivatedSocket {
    private static let number: Int32 = 3

    /// Nil if this process was passed none.
    package static func take(_ kind: UnixSocket.Kind = .stream) throws(SystemError) -> Descriptor? {
        guard Environment.value(of: "LISTEN_PID") == String(getpid()) else { return nil }
        // Only on a Unix socket does the kernel say who connects.
        guard Environment.value(of: "LISTEN_FDS") == "1", option(SO_DOMAIN) == AF_UNIX,
            option(SO_TYPE) == kind.type, option(SO_ACCEPTCONN) == 1
        else {
            let setting = kind == .stream ? "ListenStream=" : "ListenSequentialPacket="
            throw SystemError("use what systemd passed, which must be one \(setting) with a path", code: ENOTSOCK)
        }
        try systemCall("use systemd's socket") { fcntl(number, F_SETFD, FD_CLOEXEC) }
        // A client may give up between poll and accept.
        try systemCall("use systemd's socket") { fcntl(number, F_SETFL, O_NONBLOCK) }
        return Descriptor(owning: number, name: "systemd's socket")
    }

    private static func option(_ name: Int32) -> Int32? {
        var value: Int32 = 0
        var size = socklen_t(MemoryLayout<Int32>.size)
        return getsockopt(number, SOL_SOCKET, name, &value, &size) == 0 ? value : nil
    }
}
