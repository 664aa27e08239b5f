import ChildProcess
import Glibc
import KeystorePOSIX
import KeystoreText
import SecretMemory

/// A child process that speaks Assuan, GnuPG's line protocol, on its standard input and output.
///
/// libassuan keeps lines in memory that is neither locked nor wiped, and cannot stop waiting for one.
final class Assuan {
    enum Response {
        /// With the decoded data that came before it.
        case ok(SecretBytes)
        /// `code` is libgpg-error's, without the part that names its source.
        case error(code: UInt32, text: String)
    }

    /// `ended` became readable before the response came.
    struct Abandoned: Error {}

    /// The protocol's limit on a line, its ending included.
    private static let lineLimit: Int = 1000
    private static let dataLimit: Int = 16 << 10

    /// When to stop waiting for a response, on `Clocks.monotonic`.
    var deadline: Duration?

    private let child: Child
    private let socket: Descriptor
    private let ended: Descriptor

    /// Starts the program, by default in this process's environment. Its greeting is the first response.
    init(starting path: String, environment: [String: String]? = nil, quietly: Bool = false, until ended: Descriptor)
        throws(SystemError)
    {
        (socket, child) = try Child.connected(
            [path], through: STDIN_FILENO, STDOUT_FILENO, environment: environment, silent: quietly)
        self.ended = ended
    }

    func stop() {
        UnixSocket.shutDown(socket)
        child.stop(within: .seconds(2))
    }

    /// Sends a command and waits for its response. Text that does not fit in a line is cut.
    func send(_ command: String, _ text: String = "") throws -> Response {
        var line = Array((text.isEmpty ? command : command + " ").utf8)
        for scalar in text.unicodeScalars {
            let isSpecial = scalar == "%" || scalar.value < 0x20
            let piece = isSpecial ? "%" + [UInt8(scalar.value)].hex.uppercased() : String(scalar)
            guard line.count + piece.utf8.count + "...\n".utf8.count < Self.lineLimit else {
                line += "...".utf8
                break
            }
            line += piece.utf8
        }
        try UnixSocket.send(line + [UInt8(ascii: "\n")], on: socket, by: Clocks.monotonic + .seconds(10))
        return try receive()
    }

    func receive() throws -> Response {
        var data = SecretBuffer()
        while true {
            let line = try readLine()
            func begins(_ word: String) -> Bool {
                line.withBytes { $0.prefix { $0 != UInt8(ascii: " ") }.elementsEqual(word.utf8) }
            }
            if begins("OK") { return .ok(data.finish()) }
            if begins("ERR") {
                let text = line.withBytes { String(decoding: $0.dropFirst(4), as: UTF8.self) }
                return .error(code: (UInt32(text.prefix { $0 != " " }) ?? 0) & 0xFFFF, text: text)
            }
            if begins("D") {
                guard line.withBytes({ Self.decode($0.dropFirst(2), into: &data) }), data.count <= Self.dataLimit
                else { throw violation }
            } else if !begins("S"), line.withBytes({ $0.first ?? UInt8(ascii: "#") }) != UInt8(ascii: "#") {
                throw violation
            }
        }
    }

    private var violation: SystemError { SystemError("understand \(socket.name)", code: EPROTO) }

    /// Reads byte by byte, so that nothing is held beyond the line.
    private func readLine() throws -> SecretBytes {
        var line = SecretBuffer()
        while !line.withBytes({ $0.last == UInt8(ascii: "\n") }) {
            // The limit is two bytes more where it is counted without the ending.
            guard line.count < Self.lineLimit + 2 else { throw violation }
            let ready = try Poll.wait(for: [(ended, .input), (socket, .input)], until: deadline)
            if ready[0] { throw Abandoned() }
            guard ready[1] else { throw SystemError("get an answer from \(socket.name)", code: ETIMEDOUT) }
            guard try line.append(atMost: 1, socket.read(into:)) > 0 else {
                throw SystemError("get an answer from \(socket.name)", code: EPIPE)
            }
        }
        return line.finish().withoutLineEnding
    }

    /// Returns false for a `%` without two hexadecimal digits.
    private static func decode(_ escaped: Slice<UnsafeRawBufferPointer>, into data: inout SecretBuffer) -> Bool {
        var rest = escaped
        func digit() -> UInt8? {
            rest.popFirst().flatMap { Character(Unicode.Scalar($0)).hexDigitValue }.map { UInt8($0) }
        }
        while let byte = rest.popFirst() {
            if byte == UInt8(ascii: "%") {
                guard let high = digit(), let low = digit() else { return false }
                data.append(high << 4 | low)
            } else {
                data.append(byte)
            }
        }
        return true
    }
}
