import Glibc

/// Where a listener is to be, before anything is bound.
struct ListenAddress {
    let text: String
    let host: String
    let ip: IPAddress
    let family: Int32
    /// A `sockaddr`.
    let bytes: [UInt8]

    /// `HOST:PORT`, with an IPv6 host in brackets. Port 0 takes a free one.
    init(_ text: String) throws(SetupError) {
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
        guard code == 0, let first = found?.pointee, let ip = IPAddress(socketAddress: first.ai_addr)
        else { throw SetupError("the host \(host) is not known", nextStep: "Give an address of this machine.") }
        self.text = text
        self.host = host
        self.ip = ip
        family = first.ai_family
        bytes = Array(UnsafeRawBufferPointer(start: first.ai_addr, count: Int(first.ai_addrlen)))
    }
}
