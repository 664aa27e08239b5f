import CPKCS11
import KeystoreAPI
import KeystoreCryptography
import SecretMemory

/// ECDH into a secret that lasts as long as its session. The token can only hand it out.
struct Derivation {
    /// What the host may choose, besides the length. The permissions are only recorded.
    private static let flags: [CK_ATTRIBUTE_TYPE] = [
        CKA_SENSITIVE, CKA_EXTRACTABLE, CKA_PRIVATE, CKA_ENCRYPT, CKA_DECRYPT, CKA_SIGN, CKA_VERIFY, CKA_WRAP,
        CKA_UNWRAP, CKA_DERIVE,
    ]

    private let entry: KeyEntry
    private let peer: PublicHalf
    private let length: Int
    private let isReadable: Bool
    private var attributes: Attributes = .ofTokenObject

    init(_ request: CK_MECHANISM, with entry: KeyEntry, _ template: Template) throws {
        _ = try Mechanism(request, to: .agree, with: entry.traits.kind)
        try entry.traits.require(.agree)
        let size = entry.traits.kind.size
        self.entry = entry
        peer = try Self.peer(in: request, kind: entry.traits.kind)

        let type = try template.number(CKA_KEY_TYPE) ?? CKK_GENERIC_SECRET
        length = try template.number(CKA_VALUE_LEN).map { Int(clamping: $0) } ?? size
        try require(
            type == CKK_AES
                ? [16, 24, 32].contains(length) : type == CKK_GENERIC_SECRET && (1...size).contains(length),
            else: CKR_TEMPLATE_INCONSISTENT)
        isReadable = try template.flag(CKA_SENSITIVE) != true && template.flag(CKA_EXTRACTABLE) != false
        attributes[CKA_CLASS] = .number(CKO_SECRET_KEY)
        attributes[CKA_KEY_TYPE] = .number(type)
        attributes[CKA_VALUE_LEN] = .number(CK_ULONG(length))
        attributes[CKA_KEY_GEN_MECHANISM] = .number(HostMemory.unavailable)
        attributes[CKA_DESTROYABLE] = .flag(true)
        attributes.set([CKA_TOKEN, CKA_LOCAL, CKA_ALWAYS_SENSITIVE, CKA_NEVER_EXTRACTABLE], to: .flag(false))
        for flag in Self.flags {
            attributes[flag] = .flag(try template.flag(flag) ?? (flag == CKA_EXTRACTABLE))
        }
        for name in [CKA_LABEL, CKA_ID] { attributes[name] = .bytes(try template.bytes(name) ?? []) }
        try attributes.meet(template, except: [])
    }

    func perform(on token: Token) throws -> Attributes {
        let secret = try token.agree(with: peer.der, entry)
        try require(secret.count >= length, else: CKR_DEVICE_ERROR)
        var made = attributes
        // The specification shortens a secret at its leading end.
        made[CKA_VALUE] = isReadable ? .secret(secret.slice(secret.count - length..<secret.count)) : .sensitive
        return made
    }

    /// The daemon checks that the point is on the curve.
    private static func peer(in request: CK_MECHANISM, kind: PublicHalf.Kind) throws -> PublicHalf {
        let asked = try request.parameter(as: CK_ECDH1_DERIVE_PARAMS.self)
        let pointSize = 1 + 2 * kind.size
        try require(
            asked.kdf == CKD_NULL && asked.ulSharedDataLen == 0 && asked.ulPublicDataLen <= pointSize + 2,
            else: CKR_MECHANISM_PARAM_INVALID)
        let peer = PublicHalf(point: Array(try HostMemory.bytes(asked.pPublicData, asked.ulPublicDataLen)), of: kind)
        try require(peer.kind != nil, else: CKR_MECHANISM_PARAM_INVALID)
        return peer
    }
}
