import CPKCS11
import KeystoreAPI
import KeystoreCryptography
import KeystorePOSIX
import SecretMemory

/// What the daemon is asked to sign.
enum SigningInput: Equatable {
    case message([UInt8])
    case digest([UInt8], HashAlgorithm, Padding?)
}

/// One signature, from `C_SignInit` on.
final class Signing {
    private static let hashes: [(function: HashFunction, mechanism: CK_MECHANISM_TYPE, mask: CK_ULONG)] = [
        (.sha256, CKM_SHA256, CKG_MGF1_SHA256), (.sha384, CKM_SHA384, CKG_MGF1_SHA384),
        (.sha512, CKM_SHA512, CKG_MGF1_SHA512),
    ]
    /// What stands before the digest in each hash's DigestInfo.
    private static let digestInfos: [(function: HashFunction, start: [UInt8])] = hashes.map(\.function).map {
        ($0, $0.digestInfo(Array(repeating: 0, count: $0.size)).dropLast($0.size))
    }

    let entry: KeyEntry
    /// The key's own PIN, for this signature alone.
    var pin: SecretBytes?
    private(set) var hasParts: Bool = false
    private let padding: Padding?
    /// Nil where the input itself tells.
    private let hash: HashFunction?
    private var digester: Digester?
    private var collected: [UInt8] = []

    init(_ request: CK_MECHANISM, with entry: KeyEntry) throws {
        let mechanism = try Mechanism(request.mechanism)
        guard case .sign(let ownHash, let padding) = mechanism.job else { throw Failure(CKR_MECHANISM_INVALID) }
        try mechanism.requireFit(entry.traits)
        if padding != .pss { try request.requireNoParameter() }
        let hash = padding == .pss ? try Self.hash(ofPSS: request) : ownHash
        try require(ownHash == nil || ownHash == hash, else: CKR_MECHANISM_PARAM_INVALID)
        self.entry = entry
        self.padding = padding
        self.hash = hash
        if let ownHash { digester = try Digester(ownHash) }
    }

    var signatureSize: Int { kind.isRSA ? kind.size : 2 * kind.size }

    private var kind: PublicHalf.Kind { entry.traits.kind }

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
        return .digest(collected.suffix(function.size), HashAlgorithm(rawValue: function.rawValue), padding)
    }

    /// The daemon's signature in PKCS#11's form, in which ECDSA's two numbers each have the curve's full length.
    func encode(_ signature: [UInt8]) throws -> [UInt8] {
        guard kind.keyType == CKK_EC else {
            try require(signature.count == signatureSize, else: CKR_DEVICE_ERROR)
            return signature
        }
        return try required(RawSignature.convert(der: signature, size: kind.size), else: CKR_DEVICE_ERROR)
    }

    private func hashNamedInDigestInfo() throws -> HashFunction {
        try required(
            Self.digestInfos.first {
                collected.count == $0.start.count + $0.function.size && collected.starts(with: $0.start)
            },
            else: CKR_DATA_INVALID
        ).function
    }

    /// The daemon uses one hash for the digest and the mask, and a salt of its length.
    private static func hash(ofPSS request: CK_MECHANISM) throws -> HashFunction {
        let asked = try request.parameter(as: CK_RSA_PKCS_PSS_PARAMS.self)
        return try required(
            hashes.first { $0.mechanism == asked.hashAlg && $0.mask == asked.mgf && $0.function.size == asked.sLen },
            else: CKR_MECHANISM_PARAM_INVALID
        ).function
    }
}
