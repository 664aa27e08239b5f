import KeystoreAPI
import KeystoreCore
import KeystoreCryptography
import KeystoreTPMStructures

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
        var area = sealedData.usableOnly(under: policy)
        area.attributes.insert(.adminWithPolicy)
        return area
    }

    /// The same object, for which its authValue alone is no longer enough.
    func usableOnly(under policy: PolicyDigest) -> PublicArea {
        PublicArea(body, attributes.subtracting(.userWithAuth), authPolicy: policy.bytes)
    }

    static func key(_ template: KeyTemplate) throws -> PublicArea {
        let allowed = Attributes(template.operations.map(attribute))
        // An RSA key that signs also has `decrypt`, for the bare RSA operation. See `TPMKey.sign`.
        func rsa(bits: UInt16) -> (Body, Attributes) {
            (.rsa(cipher: .null, scheme: .null, bits: bits, exponent: 0, modulus: []), allowed.union(.decrypt))
        }
        let (body, use): (Body, Attributes) =
            switch template.type {
            case .p256: (.p256(), allowed)
            case .p384: (.ecc(cipher: .null, scheme: .null, curve: curveP384, kdf: .null, x: [], y: []), allowed)
            case .rsa2048: rsa(bits: 2048)
            case .rsa3072: rsa(bits: 3072)
            case .rsa4096: rsa(bits: 4096)
            // `aes256` derives a key for each message, so to the TPM it is an HMAC key too.
            case .aes256, .hmacSha256: (.keyedHash(scheme: .hmacSHA256, digest: []), .sign)
            case .ed25519: throw KeystoreError.unsupported(what: "ed25519 keys in the TPM")
            }
        return PublicArea(body, bound.union([.sensitiveDataOrigin, use]))
    }

    /// Makes a key of this template. A chip in FIPS mode may refuse an RSA key that both signs and decrypts, and then
    /// gets one that only signs.
    func making(_ make: (PublicArea) throws -> Blob) throws -> Blob {
        do {
            return try make(self)
        } catch let error as TPMError where error.isObjection && error.comes(from: .create, .import, .load) {
            guard attributes.isSuperset(of: [.sign, .decrypt]) else { throw error }
            return try make(PublicArea(body, attributes.subtracting(.decrypt), authPolicy: authPolicy))
        }
    }

    /// What the TPM must allow a key pair for the operation.
    private static func attribute(for operation: Operation) -> Attributes {
        switch operation {
        case .sign: .sign
        case .unseal, .agree, .decrypt: .decrypt
        case .seal, .attest, .restrict, .getSecret: []
        }
    }

    /// The same template for a key that was made elsewhere, which a TPM does not let claim to be fixed to it.
    ///
    /// It still cannot leave: that takes a policy which names the command, and it has none.
    func holding(_ key: PublicHalf) throws -> PublicArea {
        var area = self
        area.attributes.subtract([.fixedTPM, .fixedParent, .sensitiveDataOrigin])
        switch (body, key.numbers) {
        case (.rsa(let cipher, let scheme, let bits, _, _), .rsa(let modulus, let exponent)):
            let number = exponent.reduce(0) { $0 << 8 | UInt32($1) }
            area.body = .rsa(
                cipher: cipher, scheme: scheme, bits: bits, exponent: number == 65_537 ? 0 : number, modulus: modulus)
        case (.ecc(let cipher, let scheme, let curve, let kdf, _, _), .ec(let bits, let point)):
            area.body = .ecc(
                cipher: cipher, scheme: scheme, curve: curve, kdf: kdf, x: Array(point[1...bits / 8]),
                y: point.suffix(bits / 8))
        default: throw CryptographyError.invalidKey
        }
        return area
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
