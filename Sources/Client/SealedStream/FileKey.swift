internal import KeystoreCryptography
import SecretMemory

/// The key of one stream. Make a new one for every stream that is sealed, a changed file included.
public struct FileKey: Sendable {
    private static let size: Int = 32

    /// The key itself, to be wrapped for storage.
    public let bytes: SecretBytes

    /// Makes a random key.
    public init() throws(SealedStreamError) {
        bytes = try translatingCipherError { () throws(CryptographyError) in try Random.secret(Self.size) }
    }

    /// Takes a key that was unwrapped.
    public init(bytes: SecretBytes) throws(SealedStreamError) {
        guard bytes.count == Self.size else { throw .invalidKey }
        self.bytes = bytes
    }
}
