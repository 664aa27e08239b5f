import Glibc
import KeystorePOSIX
import SSHWire
import SecretMemory

/// The agent protocol's messages on a socket, each after its length.
///
/// What `ssh-add` sends holds a private key or a password, so every message lies in secret memory.
struct MessageSocket {
    let socket: Descriptor

    func send(_ message: SecretBytes, by deadline: Duration = Clocks.monotonic + AgentLimits.stall) throws(SystemError)
    {
        try UnixSocket.send(SecretBytes(joining: SSHWriter.uint32(message.count), message), on: socket, by: deadline)
    }

    /// Waits without end for a message to begin, and then until `deadline`. Nil when the peer has finished.
    func receive(by deadline: Duration? = nil) throws -> SecretBytes? {
        var header: [UInt8] = [0, 0, 0, 0]
        let begun = try header.withUnsafeMutableBytes { try socket.read(into: $0) }
        guard begun > 0 else { return nil }
        let deadline = deadline ?? Clocks.monotonic + AgentLimits.stall
        try header.withUnsafeMutableBytes { try fill($0, from: begun, by: deadline) }
        var reader = SSHReader(header)
        let length = Int(clamping: try reader.uint32())
        guard length <= AgentLimits.message else {
            throw Refusal("its message is past the limit of \(AgentLimits.message) bytes")
        }
        return try SecretBytes(count: length) { try fill($0, from: 0, by: deadline) }
    }

    private func fill(_ buffer: UnsafeMutableRawBufferPointer, from start: Int, by deadline: Duration) throws {
        var filled = start
        while filled < buffer.count {
            // The rest has nearly always come already, so waiting is the exception.
            let count: Int
            do throws(SystemError) {
                count = try systemCall("read a message") {
                    recv(
                        socket.number, buffer.baseAddress?.advanced(by: filled), buffer.count - filled,
                        Int32(MSG_DONTWAIT))
                }
            } catch {
                guard error.code == EAGAIN else { throw error }
                guard try Poll.wait(for: [(socket, .input)], until: deadline)[0] else {
                    throw Refusal("its message took too long to arrive")
                }
                continue
            }
            guard count > 0 else { throw Refusal("its message was cut short") }
            filled += count
        }
    }
}
