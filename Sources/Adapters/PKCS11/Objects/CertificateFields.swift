import CPKCS11
import KeystoreCryptography

/// The parts of an X.509 certificate that are attributes, each in DER.
struct CertificateFields {
    /// Of the schemes of ECDSA and PKCS#1 v1.5.
    private static let hashes: [ObjectID: HashFunction] = [
        [1, 2, 840, 10_045, 4, 3, 2]: .sha256, [1, 2, 840, 10_045, 4, 3, 3]: .sha384,
        [1, 2, 840, 10_045, 4, 3, 4]: .sha512, [1, 2, 840, 113_549, 1, 1, 11]: .sha256,
        [1, 2, 840, 113_549, 1, 1, 12]: .sha384, [1, 2, 840, 113_549, 1, 1, 13]: .sha512,
    ]

    let der: [UInt8]
    let serialNumber: [UInt8]
    let issuer: [UInt8]
    let subject: [UInt8]
    let publicKeyInfo: [UInt8]

    init(_ der: [UInt8]) throws(MalformedASN1) {
        let signed: [ASN1] = try ASN1(der).children(atLeast: 3)[0].children()
        let fields: [[UInt8]] = signed.drop { $0.tag == .context(0) }.map { Array($0.encoded) }
        guard fields.count >= 6 else { throw MalformedASN1() }
        (self.der, serialNumber, issuer, subject, publicKeyInfo) = (der, fields[0], fields[2], fields[4], fields[5])
    }

    var publicHalf: PublicHalf? { PublicHalf(der: publicKeyInfo) }

    /// An authority may keep its name and change its key, so the name decides only where the signature cannot be checked.
    func isIssued(by other: CertificateFields) -> Bool {
        guard let parts = try? ASN1(der).children(atLeast: 3), let signature = try? parts[2].bits(),
            let scheme = try? parts[1].children(atLeast: 1)[0].identifier(), let hash = Self.hashes[scheme]
        else { return issuer == other.subject }
        let key = other.publicHalf
        return key?.isValid(signature: signature, for: Array(parts[0].encoded), hash: hash) == true
    }

    /// All but those that depend on its key.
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
        all[CKA_SERIAL_NUMBER] = .bytes(serialNumber)
        all[CKA_ISSUER] = .bytes(issuer)
        all[CKA_SUBJECT] = .bytes(subject)
        all[CKA_PUBLIC_KEY_INFO] = .bytes(publicKeyInfo)
        return all
    }
}
