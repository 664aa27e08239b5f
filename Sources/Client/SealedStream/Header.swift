internal import KeystoreCryptography
import KeystorePOSIX

/// The start of a stream. It has no tag of its own: it is part of every chunk's associated data.
struct Header {
    static let size: Int = 13
    private static let version: UInt8 = 1
    private static let prefixSize: Int = 8
    private static let writtenChunkSize: UInt32 = 64 << 10
    /// The size is used before it is authenticated, so this bounds what a forged header can make a reader allocate.
    private static let acceptedChunkSizes: ClosedRange<Int> = 1 << 10...1 << 20

    let bytes: [UInt8]

    var chunkSize: Int { Int(field: bytes[1..<5]) }
    var noncePrefix: ArraySlice<UInt8> { bytes.suffix(Self.prefixSize) }

    /// A header for a new stream.
    init() throws(SealedStreamError) {
        let prefix = try translatingCipherError { () throws(CryptographyError) in
            try Random.bytes(Self.prefixSize)
        }
        bytes = [Self.version] + Self.writtenChunkSize.bigEndianBytes + prefix
    }

    init(from input: Descriptor, at offset: Int? = nil) throws(SealedStreamError) {
        bytes = try input.readField(count: Self.size, at: offset)
        guard bytes[0] == Self.version else { throw .unknownVersion(Int(bytes[0])) }
        guard Self.acceptedChunkSizes.contains(chunkSize) else { throw .damaged }
    }
}

extension Int {
    /// For a big-endian field of at most four bytes.
    init(field: ArraySlice<UInt8>) {
        self = field.reduce(0) { $0 << 8 | Int($1) }
    }
}
