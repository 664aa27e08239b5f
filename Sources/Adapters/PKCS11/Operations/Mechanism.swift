import CPKCS11
import KeystoreAPI
import KeystoreCryptography

/// What the token can do. The list is fixed, because asking the daemon what the chip has would touch the chip.
struct Mechanism {
    enum Job: Equatable {
        case generate, derive
        case digest(HashFunction)
        /// Without a hash the host has made the digest, or the key takes whole messages.
        case sign(hash: HashFunction?, padding: Padding?)
    }

    static let all: [Mechanism] = [
        Mechanism(CKM_EC_KEY_PAIR_GEN, CKK_EC, .generate),
        Mechanism(CKM_ECDSA, CKK_EC, .sign(hash: nil, padding: nil)),
        Mechanism(CKM_ECDSA_SHA256, CKK_EC, .sign(hash: .sha256, padding: nil)),
        Mechanism(CKM_ECDSA_SHA384, CKK_EC, .sign(hash: .sha384, padding: nil)),
        Mechanism(CKM_ECDSA_SHA512, CKK_EC, .sign(hash: .sha512, padding: nil)),
        Mechanism(CKM_ECDH1_DERIVE, CKK_EC, .derive),
        Mechanism(CKM_RSA_PKCS_KEY_PAIR_GEN, CKK_RSA, .generate),
        Mechanism(CKM_RSA_PKCS, CKK_RSA, .sign(hash: nil, padding: .pkcs1)),
        Mechanism(CKM_SHA256_RSA_PKCS, CKK_RSA, .sign(hash: .sha256, padding: .pkcs1)),
        Mechanism(CKM_SHA384_RSA_PKCS, CKK_RSA, .sign(hash: .sha384, padding: .pkcs1)),
        Mechanism(CKM_SHA512_RSA_PKCS, CKK_RSA, .sign(hash: .sha512, padding: .pkcs1)),
        Mechanism(CKM_RSA_PKCS_PSS, CKK_RSA, .sign(hash: nil, padding: .pss)),
        Mechanism(CKM_SHA256_RSA_PKCS_PSS, CKK_RSA, .sign(hash: .sha256, padding: .pss)),
        Mechanism(CKM_SHA384_RSA_PKCS_PSS, CKK_RSA, .sign(hash: .sha384, padding: .pss)),
        Mechanism(CKM_SHA512_RSA_PKCS_PSS, CKK_RSA, .sign(hash: .sha512, padding: .pss)),
        Mechanism(CKM_EC_EDWARDS_KEY_PAIR_GEN, CKK_EC_EDWARDS, .generate),
        Mechanism(CKM_EDDSA, CKK_EC_EDWARDS, .sign(hash: nil, padding: nil)),
        Mechanism(CKM_SHA256, nil, .digest(.sha256)),
        Mechanism(CKM_SHA384, nil, .digest(.sha384)),
        Mechanism(CKM_SHA512, nil, .digest(.sha512)),
    ]

    let type: CK_MECHANISM_TYPE
    let keyType: CK_KEY_TYPE?
    let job: Job

    private init(_ type: CK_MECHANISM_TYPE, _ keyType: CK_KEY_TYPE?, _ job: Job) {
        self.type = type
        self.keyType = keyType
        self.job = job
    }

    init(_ type: CK_MECHANISM_TYPE) throws {
        self = try required(Self.all.first { $0.type == type }, else: CKR_MECHANISM_INVALID)
    }

    /// That of the keys which it takes.
    var purpose: Purpose? {
        switch job {
        case .generate, .digest: nil
        case .derive: .agree
        case .sign: .sign
        }
    }

    /// None claims `CKF_HW`, since the same mechanism serves keys in the chip and keys in software.
    var info: CK_MECHANISM_INFO {
        if case .digest = job { return CK_MECHANISM_INFO(ulMinKeySize: 0, ulMaxKeySize: 0, flags: CKF_DIGEST) }
        let (least, most): (CK_ULONG, CK_ULONG) =
            keyType == CKK_RSA ? (2048, 3072) : keyType == CKK_EC ? (256, job == .derive ? 256 : 384) : (255, 255)
        let use = job == .generate ? CKF_GENERATE_KEY_PAIR : job == .derive ? CKF_DERIVE : CKF_SIGN
        let curves = keyType == CKK_EC ? CKF_EC_F_P | CKF_EC_NAMEDCURVE | CKF_EC_UNCOMPRESS : 0
        return CK_MECHANISM_INFO(ulMinKeySize: least, ulMaxKeySize: most, flags: use | curves)
    }

    func requireFit(_ traits: KeyTraits) throws {
        try require(traits.kind.keyType == keyType, else: CKR_KEY_TYPE_INCONSISTENT)
        try require(traits.purpose == purpose, else: CKR_KEY_FUNCTION_NOT_PERMITTED)
    }
}
