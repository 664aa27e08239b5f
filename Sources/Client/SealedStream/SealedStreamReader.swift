import Glibc
import KeystorePOSIX
import SecretMemory

/// Reads any range of a stream that lies in a file, without the rest. Threads may share it, and take turns.
public final class SealedStreamReader: Sendable {
    /// The length of the plaintext. It is authentic.
    public let count: Int

    private let file: Descriptor
    private let cipher: Guarded<ChunkCipher>
    private let firstChunkOffset: Int

    /// Opens the stream that runs from the file's present position to its end, and checks its final chunk, so that a
    /// file which was cut fails here. The descriptor must stay open while the reader is used, and is not moved.
    public init(_ descriptor: Int32, key: FileKey) throws(SealedStreamError) {
        let file: Descriptor = .input(descriptor)
        let (start, end) = try translatingSystemError { () throws(SystemError) in
            (try systemCall("seek in \(file.name)") { lseek(descriptor, 0, SEEK_CUR) }, try file.status().size)
        }
        self.file = file
        let cipher = try ChunkCipher(header: Header(from: file, at: start), key: key)
        self.cipher = Guarded(cipher)
        firstChunkOffset = start + Header.size
        let last = max(0, end - firstChunkOffset) / cipher.sealedChunkSize
        let rest = try cipher.open(chunk: last, from: file, at: firstChunkOffset + last * cipher.sealedChunkSize)
            .count
        guard rest < cipher.chunkSize else { throw .damaged }
        count = last * cipher.chunkSize + rest
    }

    /// Opens the stream that runs from the file's present position to its end, and checks its final chunk.
    public init(_ descriptor: Int32, key: FileKey) async throws(SealedStreamError) {
        let opened = try await SealedStream.offload { try SealedStreamReader(descriptor, key: key) }
        count = opened.count
        file = opened.file
        cipher = opened.cipher
        firstChunkOffset = opened.firstChunkOffset
    }

    /// Returns a range of the plaintext, which must lie within `0..<count`.
    public func read(_ range: Range<Int>) throws(SealedStreamError) -> SecretBytes {
        try cipher.withLock { cipher throws(SealedStreamError) in try read(range, with: cipher) }
    }

    /// Returns a range of the plaintext, which must lie within `0..<count`.
    public func read(_ range: Range<Int>) async throws(SealedStreamError) -> SecretBytes {
        try await SealedStream.offload { try self.read(range) }
    }

    private func read(_ range: Range<Int>, with cipher: ChunkCipher) throws(SealedStreamError) -> SecretBytes {
        guard range.lowerBound >= 0, range.upperBound <= count else { throw .outOfRange }
        var result = SecretBuffer(capacity: range.count)
        while result.count < range.count {
            let (index, skipped) = (range.lowerBound + result.count)
                .quotientAndRemainder(dividingBy: cipher.chunkSize)
            let chunk = try cipher.open(
                chunk: index, from: file, at: firstChunkOffset + index * cipher.sealedChunkSize)
            guard skipped < chunk.count else { throw .damaged }
            result.append(UnsafeRawBufferPointer(rebasing: chunk[skipped...].prefix(range.count - result.count)))
        }
        return result.finish()
    }
}
