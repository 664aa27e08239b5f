import KeystorePOSIX

/// Why a stream could not be sealed or opened.
@nonexhaustive
public enum SealedStreamError: Error, Hashable, Sendable, CustomStringConvertible {
    /// The input does not start as a sealed file does.
    case notSealed
    /// The envelope or the stream has a version that this library does not know.
    case unknownVersion(Int)
    /// The data was changed or cut, or the key is another stream's.
    case damaged
    /// A file key or a wrapped key has an impossible length.
    case invalidKey
    /// The plaintext is longer than a stream can hold.
    case tooLong
    /// The range reaches outside the plaintext.
    case outOfRange
    /// A system call failed. `action` follows "cannot", and `code` is its `errno`.
    case inputOutput(action: String, code: Int32)
    /// OpenSSL failed for a reason that the data does not explain.
    case cryptography(String)
    /// The task was cancelled. Discard any output.
    case cancelled

    /// The cause, in one line.
    public var description: String {
        switch self {
        case .notSealed: "the input is not a sealed file"
        case .unknownVersion(let version):
            "the sealed file has the format version \(version), which needs a newer release"
        case .damaged: "the sealed file was changed or cut short"
        case .invalidKey: "the file key has the wrong length"
        case .tooLong: "the input is too long for a sealed file"
        case .outOfRange: "the range reaches outside the file"
        case .inputOutput(let action, let code): SystemError(action, code: code).description
        case .cryptography(let reason): reason
        case .cancelled: "the call was cancelled"
        }
    }
}
