internal import KeystoreCryptography
import KeystorePOSIX
import SecretMemory

/// Seals or opens the chunks of one stream, with one cipher context and one pair of buffers for them all.
///
/// A chunk is final exactly when it is not full, so neither side looks ahead. The bytes that a method returns are
/// valid until the next call, while this object lives.
final class ChunkCipher {
    let header: Header
    private let cipher: AEAD
    private let plaintext: LockedBlock
    private let sealed: UnsafeMutableRawBufferPointer

    var chunkSize: Int { plaintext.bytes.count }
    var sealedChunkSize: Int { sealed.count }

    init(header: Header, key: FileKey) throws(SealedStreamError) {
        self.header = header
        cipher = try translatingCipherError { () throws(CryptographyError) in try AEAD(aesGCM: key.bytes) }
        plaintext = LockedBlock(count: header.chunkSize)
        sealed = .allocate(byteCount: header.chunkSize + AEAD.tagSize, alignment: 16)
    }

    deinit { sealed.deallocate() }

    /// Reads a chunk of plaintext and returns it sealed.
    func seal(chunk index: Int, fill: SealedStream.Source) throws(SealedStreamError) -> UnsafeRawBufferPointer {
        guard let index = UInt32(exactly: index) else { throw .tooLong }
        let count = try translatingSystemError { () throws(SystemError) in try fill(plaintext.bytes) }
        let chunk = UnsafeRawBufferPointer(rebasing: plaintext.bytes[..<count])
        try translatingCipherError { () throws(CryptographyError) in
            try cipher.seal(
                chunk, nonce: nonce(index), associatedData: associatedData(index, isFinal: chunk.count < chunkSize),
                into: sealed)
        }
        return UnsafeRawBufferPointer(rebasing: sealed[..<(chunk.count + AEAD.tagSize)])
    }

    /// Reads a sealed chunk and returns its plaintext. Bytes added after the final chunk are read as part of it, and
    /// so fail its tag.
    func open(
        chunk index: Int, from input: Descriptor, at offset: Int? = nil
    ) throws(SealedStreamError) -> UnsafeRawBufferPointer {
        guard let index = UInt32(exactly: index) else { throw .damaged }
        let chunk = try input.readChunk(into: sealed, at: offset)
        try translatingCipherError { () throws(CryptographyError) in
            try cipher.open(
                chunk, nonce: nonce(index),
                associatedData: associatedData(index, isFinal: chunk.count < sealedChunkSize), into: plaintext.bytes)
        }
        return UnsafeRawBufferPointer(rebasing: plaintext.bytes[..<(chunk.count - AEAD.tagSize)])
    }

    private func nonce(_ index: UInt32) -> [UInt8] {
        header.noncePrefix + index.bigEndianBytes
    }

    private func associatedData(_ index: UInt32, isFinal: Bool) -> [UInt8] {
        header.bytes + index.bigEndianBytes + [isFinal ? 1 : 0]
    }
}
