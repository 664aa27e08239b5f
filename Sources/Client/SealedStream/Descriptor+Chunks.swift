import KeystorePOSIX

extension Descriptor {
    static func input(_ number: Int32) -> Descriptor { Descriptor(borrowing: number, name: "the input") }
    static func output(_ number: Int32) -> Descriptor { Descriptor(borrowing: number, name: "the output") }

    /// Reads exactly `count` bytes.
    func readField(
        count: Int, at offset: Int? = nil, ifShort failure: SealedStreamError = .damaged
    ) throws(SealedStreamError) -> [UInt8] {
        let field: UnsafeMutableRawBufferPointer = .allocate(byteCount: count, alignment: 1)
        defer { field.deallocate() }
        guard try readChunk(into: field, at: offset).count == count else { throw failure }
        return Array(field)
    }

    /// Returns the part of `buffer` that was filled: all of it, unless the input ended.
    func readChunk(
        into buffer: UnsafeMutableRawBufferPointer, at offset: Int? = nil
    ) throws(SealedStreamError) -> UnsafeRawBufferPointer {
        let count = try translatingSystemError { () throws(SystemError) in try fill(buffer, at: offset) }
        return UnsafeRawBufferPointer(rebasing: buffer[..<count])
    }

    func writeChunk(_ bytes: some ByteSource) throws(SealedStreamError) {
        try translatingSystemError { () throws(SystemError) in try write(bytes) }
    }
}
