import KeystoreAPI
import KeystoreCryptography
import KeystorePOSIX
import SecretMemory

/// What a caller wants signed.
package struct SigningInput: Sendable {
    package enum Content: Sendable {
        case message(SecretBytes)
        case digest([UInt8])
    }

    private let content: Content
    private let hash: HashAlgorithm?
    private let padding: Padding?

    package init(_ content: Content, hash: HashAlgorithm? = nil, padding: Padding? = nil) {
        (self.content, self.hash, self.padding) = (content, hash, padding)
    }

    /// Checks the input against the key, and does all the work that needs no key, so that nobody is prompted in vain.
    func prepare(for facts: KeyFacts) throws -> KeyWork<[UInt8]> {
        guard padding == nil || facts.kind.pair?.isRSA == true else {
            throw KeystoreError.invalidParameter(parameter: "padding", reason: "is for RSA keys only")
        }
        if facts.algorithm == .hmacSha256 {
            let message: SecretBytes = try message(for: facts.algorithm, whoseHashIs: .sha256)
            return { key, turn in try key.authenticate(message, turn).withBytes { Array($0) } }
        }
        let signable: Signable =
            try facts.algorithm == .ed25519
            ? .message(message(for: facts.algorithm, whoseHashIs: .sha512))
            : digest(hash ?? facts.algorithm.defaultHash)
        return { key, turn in try key.sign(signable, turn) }
    }

    /// For an algorithm that does its own hashing.
    private func message(for algorithm: Algorithm, whoseHashIs own: HashAlgorithm) throws -> SecretBytes {
        guard case .message(let message) = content else {
            throw KeystoreError.invalidParameter(
                parameter: "digest", reason: "is not for \(algorithm) keys; send the message")
        }
        guard hash ?? own == own else {
            throw KeystoreError.invalidParameter(parameter: "hash", reason: "must be \(own) for \(algorithm)")
        }
        return message
    }

    private func digest(_ hash: HashAlgorithm) throws -> Signable {
        let scheme: RSAPadding =
            switch padding ?? .pkcs1 {
            case .pkcs1: .pkcs1
            case .pss: .pss
            case let other: throw KeystoreError.unsupported(what: "the padding \(other)")
            }
        let function: HashFunction =
            switch hash {
            case .sha256: .sha256
            case .sha384: .sha384
            case .sha512: .sha512
            case let other: throw KeystoreError.unsupported(what: "the hash \(other)")
            }
        switch content {
        case .message(let message): return try .digest(function.hash(message), function, scheme)
        case .digest(let digest) where digest.count == function.size: return .digest(digest, function, scheme)
        case .digest:
            throw KeystoreError.invalidParameter(
                parameter: "digest", reason: "must be \(function.size) bytes for \(function)")
        }
    }
}

/// The part of an operation that needs the key, and so runs only after the gates.
typealias KeyWork<Result> = (any OpenKey, Turn) throws -> Result
