import Glibc

/// An open file descriptor, closed when the last reference to it goes.
package final class Descriptor: Sendable {
    package static let standardInput: Descriptor = Descriptor(borrowing: STDIN_FILENO, name: "standard input")
    package static let standardOutput: Descriptor = Descriptor(borrowing: STDOUT_FILENO, name: "standard output")
    package static let standardError: Descriptor = Descriptor(borrowing: STDERR_FILENO, name: "standard error")

    package let number: Int32
    /// What errors call it.
    package let name: String
    private let isOwned: Bool

    package init(owning number: Int32, name: String) {
        self.number = number
        self.name = name
        self.isOwned = true
    }

    /// Wraps a descriptor that something else closes.
    package init(borrowing number: Int32, name: String) {
        self.number = number
        self.name = name
        self.isOwned = false
    }

    package convenience init(opening path: String, flags: Int32 = O_RDONLY, mode: mode_t = 0o600) throws(SystemError) {
        self.init(owning: try systemCall("open \(path)") { open(path, flags | O_CLOEXEC | O_NOCTTY, mode) }, name: path)
    }

    deinit {
        if isOwned { close(number) }
    }

    package var isTerminal: Bool { isatty(number) == 1 }

    package func status() throws(SystemError) -> FileStatus {
        var status = stat()
        try systemCall("examine \(name)") { fstat(number, &status) }
        return FileStatus(status)
    }

    /// Reads once, and returns the number of bytes read: 0 at the end.
    package func read(into buffer: UnsafeMutableRawBufferPointer) throws(SystemError) -> Int {
        try systemCall("read \(name)") { Glibc.read(number, buffer.baseAddress, buffer.count) }
    }

    /// Reads until `buffer` is full or the input ends, and returns the number of bytes read. With an `offset`, reads
    /// from there and leaves the file position alone.
    package func fill(_ buffer: UnsafeMutableRawBufferPointer, at offset: Int? = nil) throws(SystemError) -> Int {
        var filled = 0
        while filled < buffer.count {
            if isCancellable { try wait(for: .input) }
            let rest = UnsafeMutableRawBufferPointer(rebasing: buffer[filled...])
            let count = try systemCall("read \(name)") {
                guard let offset else { return Glibc.read(number, rest.baseAddress, rest.count) }
                return pread(number, rest.baseAddress, rest.count, offset &+ filled)
            }
            if count == 0 { break }
            filled += count
        }
        return filled
    }

    /// Reads input that is not secret to its end. More than `limit` bytes is the error `EFBIG`.
    package func readToEnd(limit: Int) throws(SystemError) -> [UInt8] {
        let chunk: UnsafeMutableRawBufferPointer = .allocate(byteCount: 16_384, alignment: 1)
        defer { chunk.deallocate() }
        var bytes: [UInt8] = []
        while case let count = try read(into: chunk), count > 0 {
            guard bytes.count + count <= limit else { throw SystemError(reading: name, pastLimit: limit) }
            bytes += chunk[..<count]
        }
        return bytes
    }

    /// Writes all of `bytes`.
    package func write(_ bytes: some ByteSource) throws(SystemError) {
        // A pipe that is ready takes this much without blocking.
        var step = bytes.count
        if isCancellable, try status().kind != .regular { step = Int(PIPE_BUF) }
        var written = 0
        while written < bytes.count {
            if isCancellable { try wait(for: .output) }
            let count = min(step, bytes.count - written)
            written += try systemCall("write to \(name)") {
                bytes.withBytes { Glibc.write(number, $0.baseAddress?.advanced(by: written), count) }
            }
        }
    }

    package func write(_ text: String) throws(SystemError) {
        try write(Array(text.utf8))
    }

    /// Returns once what was written would survive a power cut.
    package func synchronize() throws(SystemError) {
        try systemCall("save \(name)") { fsync(number) }
    }

    /// A caller's descriptor may stall for good, so a cancellation ends `fill` and `write` on it, with `ECANCELED`. It
    /// never cuts short a write to a file of our own.
    private var isCancellable: Bool { !isOwned && number >= 0 && Cancellation.current != nil }

    private func wait(for interest: Poll.Interest) throws(SystemError) {
        repeat {
            if Cancellation.isRequested { throw SystemError("use \(name)", code: ECANCELED) }
        } while try !Poll.wait(for: [(self, interest)], until: Clocks.monotonic + Cancellation.interval)[0]
    }
}
