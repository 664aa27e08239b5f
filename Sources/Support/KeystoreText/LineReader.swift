import Glibc
import KeystorePOSIX
import SecretMemory

/// Splits input that may hold secrets into lines. It reads ahead, so nothing else may read that input afterwards.
package struct LineReader {
    private static let blockSize: Int = 4096

    private let input: Descriptor
    private var unread: SecretBytes?

    package init(_ input: Descriptor) { self.input = input }

    /// The next line, without a byte-order mark and its ending. Nil at the end of the input.
    ///
    /// More than `limit` bytes throws `tooLong`. `awaitInput` is called before each read.
    package mutating func next(limit: Int, tooLong: any Error, awaitInput: () throws -> Void = {}) throws
        -> SecretBytes?
    {
        var line = SecretBuffer()
        while !line.withBytes({ $0.last == UInt8(ascii: "\n") }), let block = try unread ?? read(after: awaitInput) {
            let end = block.offset(of: UInt8(ascii: "\n")).map { $0 + 1 } ?? block.count
            line.append(block.slice(0..<end))
            unread = end < block.count ? block.slice(end..<block.count) : nil
            guard line.count <= limit else { throw tooLong }
        }
        return line.count == 0 ? nil : line.finish().withoutTextFraming
    }

    private func read(after awaitInput: () throws -> Void) throws -> SecretBytes? {
        try awaitInput()
        var block = SecretBuffer(capacity: Self.blockSize)
        return try block.append(atMost: Self.blockSize, input.read(into:)) == 0 ? nil : block.finish()
    }
}

extension SecretBytes {
    /// Where `byte` first occurs.
    package func offset(of byte: UInt8) -> Int? {
        withBytes { bytes in
            bytes.baseAddress.flatMap { start in memchr(start, Int32(byte), count).map { UnsafeRawPointer($0) - start }
            }
        }
    }
}
