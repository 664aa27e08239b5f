import Glibc
import KeystorePOSIX

/// A bound TCP socket.
struct TCPListener {
    let socket: Descriptor
    let address: IPAddress
    /// The host as it was given, and the port that was got.
    let authority: String

    /// `HOST:PORT`, with an IPv6 host in brackets. Port 0 takes a free one.
    /// Nothing is bound unless `check` accepts the address.
    init(_ text: String, check: (IPAddress) throws -> Void) throws {
        guard let colon = text.lastIndex(of: ":"), colon != text.startIndex,
            let port = UInt16(text[colon...].dropFirst())
        else {
            throw SetupError(
                usage: "'\(text)' is not HOST:PORT", nextStep: "Write it like 127.0.0.1:4433 or [::]:4433.")
        }
        let host = String(text[..<colon])
        var hints = addrinfo()
        hints.ai_socktype = Int32(SOCK_STREAM.rawValue)
        var found: UnsafeMutablePointer<addrinfo>?
        let code = getaddrinfo(host.filter { $0 != "[" && $0 != "]" }, String(port), &hints, &found)
        defer { found.map(freeaddrinfo) }
        guard code == 0, let first = found?.pointee, let address = IPAddress(socketAddress: first.ai_addr)
        else { throw SetupError("the host \(host) is not known", nextStep: "Give an address of this machine.") }
        try check(address)

        let type = first.ai_socktype | Int32(SOCK_CLOEXEC.rawValue | SOCK_NONBLOCK.rawValue)
        let number = try systemCall("make a socket") { Glibc.socket(first.ai_family, type, 0) }
        socket = Descriptor(owning: number, name: text)
        var isOn: Int32 = 1
        var length = first.ai_addrlen
        guard setsockopt(number, SOL_SOCKET, SO_REUSEADDR, &isOn, 4) == 0, bind(number, first.ai_addr, length) == 0,
            listen(number, SOMAXCONN) == 0, getsockname(number, first.ai_addr, &length) == 0
        else {
            throw SetupError(
                SystemError("listen on \(text)").description, nextStep: "Stop what uses it, or choose another address.")
        }
        // The port lies at the same offset in both families.
        let bound = UnsafeRawPointer(first.ai_addr).loadUnaligned(as: sockaddr_in.self).sin_port
        self.address = address
        authority = "\(host):\(UInt16(bigEndian: bound))"
    }
}
