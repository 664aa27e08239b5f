import CPKCS11
import KeystoreAPI
import KeystoreCryptography

/// What the token can do. The list is fixed, because asking the daemon what the chip has would touch the chip.
struct Mechanism {
    enum Job: Equatable {
        case generate, derive, decrypt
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
        Mechanism(CKM_RSA_PKCS_OAEP, CKK_RSA, .decrypt),
        Mechanism(CKM_EC_EDWARDS_KEY_PAIR_GEN, CKK_EC_EDWARDS, .generate),
        Mechanism(CKM_EDDSA, CKK_EC_EDWARDS, .sign(hash: nil, padding: nil)),
        Mechanism(CKM_SHA_1, nil, .digest(.sha1)),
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

    /// Fails unless the mechanism is for that purpose, with that kind of key.
    init(_ request: CK_MECHANISM, to purpose: Purpose, with kind: PublicHalf.Kind) throws {
        try self.init(request.mechanism)
        try require(self.purpose == purpose, else: CKR_MECHANISM_INVALID)
        try require(kind.keyType == keyType, else: CKR_KEY_TYPE_INCONSISTENT)
    }

    /// That of the keys which it takes.
    var purpose: Purpose? {
        switch job {
        case .generate, .digest: nil
        case .derive: .agree
        case .decrypt: .decrypt
        case .sign: .sign
        }
    }

    /// None claims `CKF_HW`, since the same mechanism serves keys in the chip and keys in software.
    var info: CK_MECHANISM_INFO {
        let use =
            switch job {
            case .generate: CKF_GENERATE_KEY_PAIR
            case .derive: CKF_DERIVE
            case .decrypt: CKF_ENCRYPT | CKF_DECRYPT
            case .digest: CKF_DIGEST
            case .sign: CKF_SIGN | CKF_VERIFY
            }
        let (least, most): (CK_ULONG, CK_ULONG) =
            switch keyType {
            case CKK_RSA: (2048, 4096)
            case CKK_EC: (256, job == .derive ? 256 : 384)
            case CKK_EC_EDWARDS: (255, 255)
            default: (0, 0)
            }
        let curves = keyType == CKK_EC ? CKF_EC_F_P | CKF_EC_NAMEDCURVE | CKF_EC_UNCOMPRESS : 0
        return CK_MECHANISM_INFO(ulMinKeySize: least, ulMaxKeySize: most, flags: use | curves)
    }
}

extension HashFunction {
    /// From the parameters of PSS or OAEP. The daemon uses one hash for both the digest and the mask.
    init(mechanism: CK_MECHANISM_TYPE, mask: CK_RSA_PKCS_MGF_TYPE) throws {
        self =
            switch (mechanism, mask) {
            case (CKM_SHA_1, CKG_MGF1_SHA1): .sha1
            case (CKM_SHA256, CKG_MGF1_SHA256): .sha256
            case (CKM_SHA384, CKG_MGF1_SHA384): .sha384
            case (CKM_SHA512, CKG_MGF1_SHA512): .sha512
            default: throw Failure(CKR_MECHANISM_PARAM_INVALID)
            }
    }

    var term: HashAlgorithm { HashAlgorithm(rawValue: rawValue) }
}
