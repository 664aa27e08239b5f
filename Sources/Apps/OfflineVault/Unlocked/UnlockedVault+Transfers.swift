import Glibc
import KeystorePOSIX

// Reading and writing a caller's descriptors for as long as the vault stays unlocked. No call blocks on a pipe, where it
// would miss a lock. Each piece that moves counts as use, so a transfer that stalls lets the vault go idle.
extension UnlockedVault {
    private static let waitingInterval: Duration = .milliseconds(100)

    /// Reads until `buffer` is full or the input ends, and returns the number of bytes read.
    func fill(_ buffer: UnsafeMutableRawBufferPointer, from input: Descriptor) throws -> Int {
        var filled = 0
        while filled < buffer.count {
            try wait(for: input, .input)
            let count = try input.read(into: UnsafeMutableRawBufferPointer(rebasing: buffer[filled...]))
            if count == 0 { break }
            filled += count
        }
        return filled
    }

    package func write(_ bytes: some ByteSource, to output: Descriptor) throws {
        // A pipe that is ready takes this much at once.
        let step = try output.status().kind == .regular ? max(bytes.count, 1) : Int(PIPE_BUF)
        try bytes.withBytes { bytes in
            for start in stride(from: 0, to: bytes.count, by: step) {
                try wait(for: output, .output)
                try output.write(UnsafeRawBufferPointer(rebasing: bytes[start...].prefix(step)))
            }
        }
    }

    private func wait(for descriptor: Descriptor, _ interest: Poll.Interest) throws {
        // Polling passes over a negative descriptor, and would wait for ever.
        guard descriptor.number >= 0 else { throw SystemError("use \(descriptor.name)", code: EBADF) }
        while try !Poll.wait(for: [(descriptor, interest)], until: Clocks.monotonic + Self.waitingInterval)[0] {
            try checkUnlocked()
        }
        try noteProgress()
    }
}
