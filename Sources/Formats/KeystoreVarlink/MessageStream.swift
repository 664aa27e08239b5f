import Glibc
import KeystoreJSON
import KeystorePOSIX
import SecretMemory

/// Varlink's framing on a socket: each message is JSON and then a NUL byte. For one thread at a time.
///
/// Messages hold secrets, so they lie only in memory that is wiped once the message is let go.
package final class MessageStream {
    package enum Failure: Error, Equatable {
        /// The message is longer than the limit. `skipMessage()` finds the next one.
        case tooLarge
        /// `mayGrow` refused the memory for the message. `skipMessage()` finds the next one.
        case noRoom
        /// The peer closed the connection inside a message.
        case cutShort
        /// `ETIMEDOUT` means that the peer stalled.
        case system(SystemError)
    }

    private static let firstCapacity: Int = 1024
    private static let readAhead: Int = 4096
    private static let readSize: Int = 32 * 1024

    package let socket: Descriptor
    private let maxSize: Int
    private let timeout: Duration
    /// What has been read beyond the last message.
    private var unread: SecretBytes?
    /// When the message that is being read must be complete.
    private var deadline: Duration?

    /// `timeout` bounds the time from a message's first byte to its last, in either direction. Between messages the
    /// stream waits without limit.
    package init(_ socket: Descriptor, maxSize: Int, timeout: Duration) {
        self.socket = socket
        self.maxSize = maxSize
        self.timeout = timeout
    }

    /// Whether `receive` has bytes to go on with that polling the socket does not show.
    package var hasUnreadInput: Bool { unread != nil }

    /// The next message, or nil when the peer has closed the connection. Before it takes more than a small buffer, it
    /// asks `mayGrow` with the new size.
    package func receive(mayGrow: (Int) -> Bool = { _ in true }) throws(Failure) -> SecretBytes? {
        var buffer = SecretBuffer(capacity: max(min(Self.firstCapacity, maxSize + 1), unread?.count ?? 0))
        if let unread { buffer.append(unread) }
        unread = nil
        deadline = nil
        var scanned = 0
        while true {
            if let end = buffer.withBytes({ Self.endOfMessage(in: $0, from: scanned) }) {
                let bytes = buffer.finish()
                keep(after: end, of: bytes)
                return bytes.slice(0..<end)
            }
            scanned = buffer.count
            if scanned > 0, deadline == nil { deadline = Clocks.monotonic + timeout }
            guard scanned <= maxSize else { throw .tooLarge }
            if scanned == buffer.capacity {
                let capacity = min(buffer.capacity * 4, maxSize + 1)
                guard mayGrow(capacity) else { throw .noRoom }
                buffer.reserve(capacity: capacity)
            }
            guard try buffer.append(atMost: min(buffer.capacity - scanned, Self.readSize), read(into:)) > 0 else {
                if scanned == 0 { return nil }
                throw .cutShort
            }
        }
    }

    /// The next message, if all of it has arrived and it has at most `limit` bytes. Whatever else there is, be it the
    /// connection's end or an error, is left to `receive`.
    package func receiveWithoutWaiting(upTo limit: Int) -> SecretBytes? {
        var end = unread?.withBytes { Self.endOfMessage(in: $0, from: 0) }
        if end == nil, case let room = min(Self.readAhead, maxSize + 1) - (unread?.count ?? 0), room > 0 {
            var buffer = SecretBuffer(capacity: Self.readAhead)
            if let unread { buffer.append(unread) }
            let added = buffer.append(atMost: room) {
                max(recv(socket.number, $0.baseAddress, room, Int32(MSG_DONTWAIT)), 0)
            }
            guard added > 0 else { return nil }
            end = buffer.withBytes { Self.endOfMessage(in: $0, from: 0) }
            unread = buffer.finish()
        }
        guard let end, end <= limit, let bytes = unread.take() else { return nil }
        keep(after: end, of: bytes)
        return SecretBytes(joining: bytes.slice(0..<end))
    }

    /// Discards the rest of a message that `receive` refused, within that message's time.
    package func skipMessage() throws(Failure) {
        while true {
            var buffer = SecretBuffer(capacity: min(8192, maxSize + 1))
            guard try buffer.append(atMost: buffer.capacity, read(into:)) > 0 else { throw .cutShort }
            if let end = buffer.withBytes({ Self.endOfMessage(in: $0, from: 0) }) {
                return keep(after: end, of: buffer.finish())
            }
        }
    }

    /// A message with its terminator, ready to send.
    package static func frame(_ message: some JSONEncodable) -> SecretBytes {
        var buffer = SecretBuffer()
        message.json.write(to: &buffer)
        buffer.append(0)
        return buffer.finish()
    }

    /// Several frames, to be sent as one.
    package static func join(_ frames: [SecretBytes]) -> SecretBytes {
        var buffer = SecretBuffer(capacity: frames.reduce(0) { $0 + $1.count })
        for frame in frames { buffer.append(frame) }
        return buffer.finish()
    }

    package func send(frame: SecretBytes) throws(SystemError) {
        try UnixSocket.send(frame, on: socket, by: Clocks.monotonic + timeout)
    }

    /// Keeps a copy, since a slice would keep the finished message from being wiped.
    private func keep(after end: Int, of bytes: SecretBytes) {
        if end + 1 < bytes.count { unread = SecretBytes(joining: bytes.slice(end + 1..<bytes.count)) }
    }

    private func read(into room: UnsafeMutableRawBufferPointer) throws(Failure) -> Int {
        do throws(SystemError) {
            if let deadline {
                guard Clocks.monotonic < deadline, try Poll.wait(for: [(socket, .input)], until: deadline)[0] else {
                    throw SystemError("read \(socket.name)", code: ETIMEDOUT)
                }
            }
            return try socket.read(into: room)
        } catch {
            throw .system(error)
        }
    }

    private static func endOfMessage(in bytes: UnsafeRawBufferPointer, from offset: Int) -> Int? {
        guard let start = bytes.baseAddress, let end = memchr(start + offset, 0, bytes.count - offset) else {
            return nil
        }
        return UnsafeRawPointer(end) - start
    }
}
