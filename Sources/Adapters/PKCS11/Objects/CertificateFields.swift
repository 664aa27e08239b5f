import CPKCS11
import Cryptography

/// The parts of an X.509 certificate that are attributes, each in DER. Nothing is verified.
struct CertificateFields {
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
