import CPKCS11
import KeystoreCryptography
import KeystoreX509

extension Certificate {
    /// An authority may keep its name and change its key, so the name decides only where the signature cannot be checked.
    func isIssued(by other: Certificate) -> Bool {
        hasAcceptableAlgorithm ? isSigned(by: other.keyInAnyForm) : issuer.encoded == other.subject.encoded
    }

    /// Its attributes as an object, but for those that depend on its key.
    var attributes: Attributes {
        var all: Attributes = .ofTokenObject
        all[CKA_CLASS] = .number(CKO_CERTIFICATE)
        all[CKA_CERTIFICATE_TYPE] = .number(CKC_X_509)
        all.set([CKA_PRIVATE, CKA_TRUSTED], to: .flag(false))
        all.set([CKA_CERTIFICATE_CATEGORY, CKA_JAVA_MIDP_SECURITY_DOMAIN], to: .number(0))
        all.set(
            [CKA_START_DATE, CKA_END_DATE, CKA_URL, CKA_HASH_OF_SUBJECT_PUBLIC_KEY, CKA_HASH_OF_ISSUER_PUBLIC_KEY],
            to: .bytes([]))
        all[CKA_VALUE] = .bytes(der)
        all[CKA_SERIAL_NUMBER] = .bytes(Array(serialNumber.encoded))
        all[CKA_ISSUER] = .bytes(Array(issuer.encoded))
        all[CKA_SUBJECT] = .bytes(Array(subject.encoded))
        all[CKA_PUBLIC_KEY_INFO] = .bytes(Array(publicKeyInfo.encoded))
        return all
    }
}
