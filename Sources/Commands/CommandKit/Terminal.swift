import Glibc
import KeystorePOSIX
import KeystoreText
import SecretMemory

/// How a request for a secret ended.
package enum SecretReply {
    case given(SecretBytes)
    /// The user gave none.
    case declined
    /// It was no longer wanted.
    case abandoned
}

/// The controlling terminal. Questions go here rather than through standard input, which may carry data.
package struct Terminal {
    /// The longest line that the kernel delivers.
    private static let lineLimit: Int = 4096

    private let device: Descriptor

    /// Nil if the process has none.
    package init?() {
        guard let device = try? Descriptor(opening: "/dev/tty", flags: O_RDWR) else { return nil }
        self.device = device
    }

    /// False for a background job, which the kernel stops if it asks a question.
    package var isInForeground: Bool { tcgetpgrp(device.number) == getpgrp() }

    package func show(_ lines: [String]) throws(SystemError) {
        try device.write(lines.map { $0.printable + "\n" }.joined())
    }

    /// Reads one line without echo. It gives up, and discards what was typed, once `ended` becomes readable.
    package func readSecret(_ question: String, until ended: Descriptor? = nil) throws(SystemError) -> SecretReply {
        try forbidDumps()
        defer { try? device.write("\n") }
        return try TerminalModes.withoutEcho(on: device) { () throws(SystemError) in
            try device.write(question.printable)
            var line = SecretBuffer(capacity: Self.lineLimit)
            while !line.withBytes({ $0.last == UInt8(ascii: "\n") }) {
                if let ended, try Poll.wait(for: [(ended, .input), (device, .input)], until: nil)[0] {
                    return .abandoned
                }
                guard try line.append(atMost: Self.lineLimit, device.read(into:)) > 0 else { return .declined }
            }
            let secret = line.finish().withoutTextFraming
            return secret.isEmpty ? .declined : .given(secret)
        }
    }

    /// Refuses a value that may be cut: a terminal silently drops what is pasted beyond 4,095 bytes of a line.
    @discardableResult
    package static func whole(_ typed: SecretBytes, orPipeInto command: String) throws(UsageError) -> SecretBytes {
        guard typed.count >= lineLimit - 1 else { return typed }
        throw UsageError(
            "a terminal takes at most \(lineLimit - 2) bytes in a line", nextStep: "Pipe the value into '\(command)'.")
    }

    /// Runs `body`, in which another program may use the terminal, and then undoes what that left: its modes, and
    /// input that it did not read. It gets nothing that was typed ahead.
    package func lend<Result>(_ body: () throws -> Result) rethrows -> Result {
        var modes = termios()
        guard isInForeground, tcgetattr(device.number, &modes) == 0 else { return try body() }
        tcflush(device.number, TCIFLUSH)
        defer { TerminalModes.restore(modes, on: device.number) }
        return try body()
    }

    /// Shows the warning, and returns whether the user then types `word`.
    package func confirm(_ warning: String, byTyping word: String) throws(SystemError) -> Bool {
        let answer = try ask("\(warning.printable)\nType '\(word.printable)' to go on: ") ?? ""
        return !answer.isEmpty && answer == word.lowercased()
    }

    /// Asks until the answer is yes or no. An empty line is yes. Nil at the end of input.
    package func answer(_ question: String) throws(SystemError) -> Bool? {
        while let answer = try ask("\(question.printable) [Y/n] ") {
            if ["", "y", "yes", "n", "no"].contains(answer) { return !answer.hasPrefix("n") }
        }
        return nil
    }

    /// The answer in lower case, without its surrounding blanks. Nil at the end of input.
    private func ask(_ question: String) throws(SystemError) -> String? {
        // What was typed ahead is no answer to a question that had not been asked.
        tcflush(device.number, TCIFLUSH)
        try device.write(question)
        let line: UnsafeMutableRawBufferPointer = .allocate(byteCount: Self.lineLimit, alignment: 1)
        defer { line.deallocate() }
        let count = try device.read(into: line)
        if count == 0 { try device.write("\n") }
        return count == 0 ? nil : String(decoding: line[..<count], as: UTF8.self).withoutSurroundingBlanks.lowercased()
    }
}
