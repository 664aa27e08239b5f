import Glibc

/// Calls that never wait, for a loop that serves many peers.
extension UnixSocket {
    /// The start of the next packet, which is empty if none waits. Nil once the connection has ended.
    package static func receivePacket(on socket: Descriptor, limit: Int) -> [UInt8]? {
        var packet = [UInt8](repeating: 0, count: limit)
        let count = recv(socket.number, &packet, limit, Int32(MSG_DONTWAIT))
        // An empty packet reads as the end does.
        return count > 0 ? Array(packet[..<count]) : hasEnded(socket) ? nil : []
    }

    /// Sends a packet, or drops it if the peer has gone or has stopped reading, as a HID device would.
    package static func offer(_ packet: [UInt8], on socket: Descriptor) {
        try? send(packet, on: socket, by: .zero)
    }

    /// Whether the peer has finished sending.
    package static func hasEnded(_ socket: Descriptor) -> Bool {
        (try? Poll.wait(for: [(socket, .endOfInput)], until: .zero)[0]) ?? true
    }
}
