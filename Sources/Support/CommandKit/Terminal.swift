import Glibc
import POSIX

/// The controlling terminal. Questions go here rather than through standard input, which may carry data.
package struct Terminal {
    /// The longest line that the kernel delivers.
    private static let lineLimit: Int = 4096

    private let device: Descriptor

    /// Nil if the process has none.
    package init?() {
        guard let device: Descriptor = try? Descriptor(opening: "/dev/tty", flags: O_RDWR) else { return nil }
        self.device = device
    }

    /// Shows the warning, and returns whether the user then types `word`.
    package func confirm(_ warning: String, byTyping word: String) throws(SystemError) -> Bool {
        // What was typed ahead is no answer to a question that had not been asked.
        tcflush(device.number, TCIFLUSH)
        try device.write("\(warning.printable)\nType '\(word.printable)' to go on: ")
        let line: UnsafeMutableRawBufferPointer = .allocate(byteCount: Self.lineLimit, alignment: 1)
        defer { line.deallocate() }
        let count: Int = try device.read(into: line)
        if count == 0 { try device.write("\n") }
        let answer: String = String(decoding: line[..<count], as: UTF8.self).withoutSurroundingBlanks
        return !answer.isEmpty && answer.lowercased() == word.lowercased()
    }
}
