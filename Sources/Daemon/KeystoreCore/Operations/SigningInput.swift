import Cryptography
import KeystoreAPI
import POSIX
import SecretMemory

/// What a caller wants signed.
package struct SigningInput: Sendable {
    package enum Content: Sendable {
        case message(SecretBytes)
        case digest([UInt8])
    }

    private let content: Content
    private let hash: HashAlgorithm?

    package init(_ content: Content, hash: HashAlgorithm? = nil) {
        self.content = content
        self.hash = hash
    }

    /// Checks the input against the key, and does all the work that needs no key, so that nobody is prompted in vain.
    func prepare(for facts: KeyFacts) throws -> KeyWork<[UInt8]> {
        guard facts.algorithm == .hmacSha256 else {
            let digest: [UInt8] = try digest()
            return { key, turn in try key.sign(digest: digest, turn) }
        }
        guard case .message(let message) = content else {
            throw KeystoreError.invalidParameter(parameter: "digest", reason: "is not for HMAC keys; send the message")
        }
        guard hash ?? .sha256 == .sha256 else {
            throw KeystoreError.invalidParameter(parameter: "hash", reason: "must be sha256 for hmacSha256")
        }
        return { key, turn in try key.authenticate(message, turn).withBytes { Array($0) } }
    }

    private func digest() throws -> [UInt8] {
        let function: HashFunction =
            switch hash ?? .sha256 {
            case .sha256: .sha256
            case .sha384: .sha384
            case .sha512: .sha512
            case let other: throw KeystoreError.unsupported(what: "the hash \(other)")
            }
        switch content {
        case .message(let message): return try function.hash(message)
        case .digest(let digest) where digest.count == function.size: return digest
        case .digest:
            throw KeystoreError.invalidParameter(
                parameter: "digest", reason: "must be \(function.size) bytes for \(function)")
        }
    }
}

/// The part of an operation that needs the key, and so runs only after the gates.
typealias KeyWork<Result> = (any OpenKey, Turn) throws -> Result
