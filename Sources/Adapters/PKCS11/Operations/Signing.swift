import CPKCS11
import KeystoreAPI
import KeystoreCryptography
import KeystorePOSIX
import SecretMemory

/// What is signed or verified.
enum SigningInput: Equatable {
    case message([UInt8])
    case digest([UInt8], HashFunction, RSAPadding?)
}

/// The input of one signature, from `C_SignInit` or `C_VerifyInit` on.
final class Signing {
    /// What stands before the digest in each hash's DigestInfo.
    private static let digestInfos: [(function: HashFunction, start: [UInt8])] = [
        HashFunction.sha256, .sha384, .sha512,
    ].map {
        ($0, $0.digestInfo(Array(repeating: 0, count: $0.size)).dropLast($0.size))
    }

    private(set) var hasParts: Bool = false
    private let kind: PublicHalf.Kind
    private let padding: RSAPadding?
    /// Nil where the input itself tells.
    private let hash: HashFunction?
    private var digester: Digester?
    private var collected: [UInt8] = []

    init(_ request: CK_MECHANISM, with kind: PublicHalf.Kind) throws {
        guard case .sign(let ownHash, let padding) = try Mechanism(request, to: .sign, with: kind).job else {
            throw Failure(CKR_MECHANISM_INVALID)
        }
        self.kind = kind
        if padding == .pss {
            let asked = try request.parameter(as: CK_RSA_PKCS_PSS_PARAMS.self)
            let hash = try HashFunction(mechanism: asked.hashAlg, mask: asked.mgf)
            // OpenSSL's engine passes on OpenSSL's negative numbers for "the digest's length" and "the longest".
            let longest = kind.longestSalt(with: hash)
            let given = Int(bitPattern: asked.sLen)
            let salt = [-1: hash.size, -2: longest, -3: longest, -4: hash.size][given] ?? given
            try require(
                hash != .sha1 && hash == ownHash ?? hash && (0...longest).contains(salt),
                else: CKR_MECHANISM_PARAM_INVALID)
            self.hash = hash
            self.padding = .pss(saltLength: salt)
        } else {
            try request.requireNoParameter()
            self.hash = ownHash
            self.padding = padding == nil ? nil : .pkcs1
        }
        if let ownHash { digester = try Digester(ownHash) }
    }

    var signatureSize: Int { kind.isRSA ? kind.size : 2 * kind.size }

    func add(_ part: UnsafeRawBufferPointer) throws {
        hasParts = true
        if try digester?.update(part) != nil { return }
        let room = (kind == .ed25519 ? Limits.data : kind.size) - collected.count
        // ECDSA is defined to use only the start of a longer digest.
        try require(part.count <= room || kind.keyType == CKK_EC, else: CKR_DATA_LEN_RANGE)
        collected += UnsafeRawBufferPointer(rebasing: part.prefix(room))
    }

    func finish() throws -> SigningInput {
        if let digest = try digester.take()?.finish() { collected = digest }
        if kind == .ed25519 { return .message(collected) }
        try require(!collected.isEmpty, else: CKR_DATA_LEN_RANGE)
        if !kind.isRSA {
            // The same number, at the one length that every chip takes for this curve.
            if collected.count > kind.size { collected.removeLast(collected.count - kind.size) }
            if collected.count < kind.size {
                collected.insert(contentsOf: repeatElement(0, count: kind.size - collected.count), at: 0)
            }
            return .digest(collected, kind == .p256 ? .sha256 : .sha384, nil)
        }
        let function = try hash ?? hashNamedInDigestInfo()
        try require(hash == nil || collected.count == function.size, else: CKR_DATA_LEN_RANGE)
        return .digest(collected.suffix(function.size), function, padding)
    }

    /// The daemon's signature in PKCS#11's form, in which ECDSA's two numbers each have the curve's full length.
    func encode(_ signature: [UInt8]) throws -> [UInt8] {
        guard kind.keyType == CKK_EC else {
            try require(signature.count == signatureSize, else: CKR_DEVICE_ERROR)
            return signature
        }
        return try required(RawSignature.convert(der: signature, size: kind.size), else: CKR_DEVICE_ERROR)
    }

    /// It is checked in the host's process.
    func verify(_ signature: UnsafeRawBufferPointer, with key: PublicHalf) throws {
        let signable: Signable =
            switch try finish() {
            case .message(let message): .message(SecretBytes(copying: message))
            case .digest(let digest, let hash, let padding): .digest(digest, hash, padding ?? .pkcs1)
            }
        try require(signature.count == signatureSize, else: CKR_SIGNATURE_LEN_RANGE)
        let usual =
            try kind.keyType == CKK_EC
            ? ECDSASignature.der(r: Array(signature[..<kind.size]), s: Array(signature[kind.size...]))
            : Array(signature)
        try require(key.isValid(signature: usual, for: signable), else: CKR_SIGNATURE_INVALID)
    }

    private func hashNamedInDigestInfo() throws -> HashFunction {
        try required(
            Self.digestInfos.first {
                collected.count == $0.start.count + $0.function.size && collected.starts(with: $0.start)
            },
            else: CKR_DATA_INVALID
        ).function
    }
}
