import Glibc
import KeystorePOSIX

/// A bound TCP socket.
struct TCPListener {
    let socket: Descriptor
    /// The host as it was given, and the port that was got.
    let authority: String

    init(_ address: ListenAddress) throws {
        let type = Int32(SOCK_STREAM.rawValue | SOCK_CLOEXEC.rawValue | SOCK_NONBLOCK.rawValue)
        let number = try systemCall("make a socket") { Glibc.socket(address.family, type, 0) }
        socket = Descriptor(owning: number, name: address.text)
        var bytes = address.bytes
        let port = try bytes.withUnsafeMutableBytes { bytes in
            let name = bytes.baseAddress?.assumingMemoryBound(to: sockaddr.self)
            var isOn: Int32 = 1
            var length = socklen_t(bytes.count)
            guard setsockopt(number, SOL_SOCKET, SO_REUSEADDR, &isOn, 4) == 0, bind(number, name, length) == 0,
                listen(number, SOMAXCONN) == 0, getsockname(number, name, &length) == 0
            else {
                throw SetupError(
                    SystemError("listen on \(address.text)").description,
                    nextStep: "Stop what uses it, or choose another address.")
            }
            // The port lies at the same offset in both families.
            return bytes.loadUnaligned(as: sockaddr_in.self).sin_port
        }
        authority = "\(address.host):\(UInt16(bigEndian: port))"
    }
}
