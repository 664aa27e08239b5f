import CPKCS11
import KeystoreCryptography
import KeystoreX509

/// The template of `C_CreateObject` for a certificate.
struct CertificateTemplate {
    /// `CKA_NSS_EMAIL`, in which NSS repeats an address from the certificate.
    private static let email: CK_ATTRIBUTE_TYPE = 0xCE53_4352

    let certificate: Certificate
    let label: [UInt8]?
    /// Java gives a key's certificate its alias as both label and id, and then sends the issuers.
    let issuersFollow: Bool

    init(_ template: Template) throws {
        let der = try template.needed(CKA_VALUE)
        certificate = try required(try? Certificate(der: der), else: CKR_ATTRIBUTE_VALUE_INVALID)
        label = try template.bytes(CKA_LABEL)
        issuersFollow = try label != nil && template.bytes(CKA_ID) == label
        // It takes its key's label and id, which is how programs pair the two. Its serial number is the one inside it:
        // Java gives the bare number, where the specification wants DER.
        try certificate.attributes.meet(template, except: [CKA_LABEL, CKA_ID, CKA_SERIAL_NUMBER, Self.email])
    }
}
