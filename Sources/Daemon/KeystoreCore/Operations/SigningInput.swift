import KeystoreAPI
import KeystoreCryptography
import SecretMemory

/// What a key is given to sign.
enum SigningInput {
    case forPair(Signable)
    case forHMAC(SecretBytes)

    /// Checks the request against the key's type, and does all the work that needs no key.
    init(_ request: SignRequest, for type: KeyType) throws {
        self =
            switch type {
            case .p256: try .forPair(Self.digest(of: request.unpadded, for: .p256))
            case .p384: try .forPair(Self.digest(of: request.unpadded, for: .p384, byDefault: .sha384))
            case .rsa2048: try .forPair(Self.digest(of: request, for: .rsa2048))
            case .rsa3072: try .forPair(Self.digest(of: request, for: .rsa3072))
            case .rsa4096: try .forPair(Self.digest(of: request, for: .rsa4096))
            case .ed25519: try .forPair(.message(Self.message(of: request.unpadded, for: type, whoseHashIs: .sha512)))
            case .hmacSha256: try .forHMAC(Self.message(of: request.unpadded, for: type, whoseHashIs: .sha256))
            case .aes256: throw KeystoreError.wrongPurpose(alias: request.key.alias.description)
            }
    }

    func sign(with key: any OpenKey, _ requester: Requester) throws -> [UInt8] {
        switch self {
        case .forPair(let signable): try key.sign(signable, requester)
        case .forHMAC(let message): try key.authenticate(message, requester).disclosed
        }
    }

    /// For an algorithm that does its own hashing.
    private static func message(of request: SignRequest, for type: KeyType, whoseHashIs own: SignRequest.Hash) throws
        -> SecretBytes
    {
        guard case .message(let message) = request.content else {
            throw KeystoreError.invalidParameter(
                parameter: "digest", reason: "is not for \(type) keys; send the message")
        }
        if let hash = request.hash, hash != own {
            throw KeystoreError.invalidParameter(parameter: "hash", reason: "must be \(own) for \(type)")
        }
        return message
    }

    private static func digest(
        of request: SignRequest, for kind: PublicHalf.Kind, byDefault usual: SignRequest.Hash = .sha256
    ) throws -> Signable {
        let padding: RSAPadding =
            switch request.padding ?? .pkcs1 {
            case .pkcs1: .pkcs1
            case .pss: .pss(saltLength: request.saltLength)
            }
        let function: HashFunction =
            switch request.hash ?? usual {
            case .sha256: .sha256
            case .sha384: .sha384
            case .sha512: .sha512
            }
        let longestSalt = kind.longestSalt(with: function)
        if let length = request.saltLength, length < 0 || length > longestSalt {
            throw KeystoreError.invalidParameter(
                parameter: "saltLength", reason: "must be from 0 to \(longestSalt) for \(kind) with \(function)")
        }
        switch request.content {
        case .message(let message): return try .digest(function.hash(message), function, padding)
        case .digest(let digest) where digest.count == function.size: return .digest(digest, function, padding)
        case .digest:
            throw KeystoreError.invalidParameter(
                parameter: "digest", reason: "must be \(function.size) bytes for \(function)")
        }
    }
}

extension SignRequest {
    fileprivate var unpadded: SignRequest {
        get throws(KeystoreError) {
            guard padding == nil else { throw .invalidParameter(parameter: "padding", reason: "is for RSA keys only") }
            return self
        }
    }
}
