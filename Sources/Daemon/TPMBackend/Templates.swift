import KeystoreAPI
import KeystoreCore
import TPMStructures

/// The objects that this backend makes.
///
/// All have noDA. Without it an unclean stop counts as a wrong password, and a few of those lock the whole TPM.
extension PublicArea {
    private static let bound: Attributes = [.fixedTPM, .fixedParent, .userWithAuth, .noDA]
    private static let storage: Attributes = bound.union([.sensitiveDataOrigin, .restricted, .decrypt])

    /// A primary depends on its template, so these never change: the public part is empty, not 32 zeros.
    static let eccStorageKey: PublicArea = PublicArea(.p256(cipher: .aes128CFB), storage)
    static let rsaStorageKey: PublicArea = PublicArea(
        .rsa(cipher: .aes128CFB, scheme: .null, bits: 2048, exponent: 0, modulus: []), storage)

    /// Restricted, so that it signs only what the TPM itself states.
    static let attestationKey: PublicArea = PublicArea(
        .p256(scheme: .ecdsaSHA256), bound.union([.sensitiveDataOrigin, .restricted, .sign]))

    static let sealedData: PublicArea = PublicArea(.keyedHash(scheme: .null, digest: []), bound)

    static func sealedData(under policy: PolicyDigest) -> PublicArea {
        var area: PublicArea = sealedData.usableOnly(under: policy)
        area.attributes.insert(.adminWithPolicy)
        return area
    }

    /// The same object, for which its authValue alone is no longer enough.
    func usableOnly(under policy: PolicyDigest) -> PublicArea {
        PublicArea(body, attributes.subtracting(.userWithAuth), authPolicy: policy.bytes)
    }

    static func key(_ kind: KeyKind) -> PublicArea {
        let use: Attributes = kind.isSymmetric || kind.purpose == .sign ? .sign : .decrypt
        let body: Body = kind.isSymmetric ? .keyedHash(scheme: .hmacSHA256, digest: []) : .p256()
        return PublicArea(body, bound.union([.sensitiveDataOrigin, use]))
    }

    /// Whether a key that someone else made can be our parent: it never left this TPM and cannot, using it never
    /// touches the lockout counter, and it is strong enough to salt sessions.
    var isFitStorageKey: Bool {
        guard attributes.isSuperset(of: Self.storage), !attributes.contains(.sign),
            nameAlgorithm == .sha256 || nameAlgorithm == .sha384
        else { return false }
        return switch body {
        case .rsa(_, _, let bits, _, _): bits >= 2048
        case .ecc(_, _, let curve, _, _, _): (Self.curveP256...Self.curveP256 + 2).contains(curve)
        case .keyedHash: false
        }
    }
}
