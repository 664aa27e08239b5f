import CPKCS11
import KeystoreAPI
import KeystoreCryptography

/// What is known of a key pair even before it is made, so that a template is held against the very attributes that
/// the key will have.
struct KeyTraits: Equatable {
    let kind: PublicHalf.Kind
    let purpose: Purpose
    var isGenerated: Bool = true
    var hasPIN: Bool = false
    var isRecoverable: Bool = false

    var privateAttributes: Attributes {
        var all = shared
        all[CKA_CLASS] = .number(CKO_PRIVATE_KEY)
        all.set([CKA_PRIVATE, CKA_SENSITIVE, CKA_DESTROYABLE], to: .flag(true))
        all.set([CKA_SIGN_RECOVER, CKA_UNWRAP, CKA_EXTRACTABLE, CKA_WRAP_WITH_TRUSTED], to: .flag(false))
        all.set([CKA_ALWAYS_SENSITIVE, CKA_NEVER_EXTRACTABLE], to: .flag(isGenerated && !isRecoverable))
        all[CKA_SIGN] = .flag(purpose == .sign)
        all[CKA_DECRYPT] = .flag(purpose == .decrypt)
        all[CKA_ALWAYS_AUTHENTICATE] = .flag(hasPIN)
        all.set(kind.secretAttributes, to: .sensitive)
        return all
    }

    var publicAttributes: Attributes {
        var all = shared
        all[CKA_CLASS] = .number(CKO_PUBLIC_KEY)
        all.set(
            [CKA_PRIVATE, CKA_DESTROYABLE, CKA_VERIFY_RECOVER, CKA_WRAP, CKA_TRUSTED], to: .flag(false))
        all[CKA_VERIFY] = .flag(purpose == .sign)
        all[CKA_ENCRYPT] = .flag(purpose == .decrypt)
        return all
    }

    func require(_ wanted: Purpose) throws {
        guard purpose == wanted else { throw Failure(CKR_KEY_FUNCTION_NOT_PERMITTED) }
    }

    private var shared: Attributes {
        let usable = Mechanism.all.filter { $0.keyType == kind.keyType }
        var all: Attributes = .ofTokenObject
        all[CKA_KEY_TYPE] = .number(kind.keyType)
        all[CKA_DERIVE] = .flag(purpose == .agree)
        all[CKA_LOCAL] = .flag(isGenerated)
        all[CKA_KEY_GEN_MECHANISM] = .number(
            usable.first { isGenerated && $0.job == .generate }?.type ?? HostMemory.unavailable)
        all[CKA_ALLOWED_MECHANISMS] = .numbers(usable.filter { $0.purpose == purpose }.map(\.type))
        all.set([CKA_SUBJECT, CKA_START_DATE, CKA_END_DATE], to: .bytes([]))
        all[CKA_EC_PARAMS] = kind.curve.map(AttributeValue.bytes)
        if kind.isRSA { all[CKA_MODULUS_BITS] = .number(CK_ULONG(kind.size * 8)) }
        return all
    }
}

extension KeyTraits {
    init(_ key: Key, kind: PublicHalf.Kind) {
        self.init(
            kind: kind, purpose: key.purpose, isGenerated: key.origin == .generated,
            hasPIN: key.policy.pinAttempts != nil, isRecoverable: key.recoverable)
    }
}

extension PublicHalf.Kind {
    var keyType: CK_KEY_TYPE { isRSA ? CKK_RSA : self == .ed25519 ? CKK_EC_EDWARDS : CKK_EC }

    var secretAttributes: [CK_ATTRIBUTE_TYPE] {
        isRSA
            ? [CKA_PRIVATE_EXPONENT, CKA_PRIME_1, CKA_PRIME_2, CKA_EXPONENT_1, CKA_EXPONENT_2, CKA_COEFFICIENT]
            : [CKA_VALUE]
    }

    /// From `CKA_EC_PARAMS`. Ed25519 has a second name there, which is a PrintableString.
    init(curve name: [UInt8], of keyType: CK_KEY_TYPE?) throws {
        self = try required(
            Self.allCases.first {
                $0.keyType == keyType
                    && ($0.curve == name || ($0 == .ed25519 && name == [0x13, 12] + "edwards25519".utf8))
            }, else: CKR_CURVE_NOT_SUPPORTED)
    }

    /// The curve's identifier, in DER.
    var curve: [UInt8]? {
        switch self {
        case .p256: DER.identifier([1, 2, 840, 10_045, 3, 1, 7])
        case .p384: DER.identifier([1, 3, 132, 0, 34])
        case .ed25519: DER.identifier([1, 3, 101, 112])
        case .rsa2048, .rsa3072, .rsa4096: nil
        }
    }
}
