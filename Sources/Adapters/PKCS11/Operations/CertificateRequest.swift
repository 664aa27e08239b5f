import CPKCS11
import Cryptography

/// The template of `C_CreateObject`. The only thing that can be stored is the certificate of one of the token's keys.
struct CertificateRequest {
    /// `CKA_NSS_EMAIL`, in which NSS repeats an address from the certificate.
    private static let email: CK_ATTRIBUTE_TYPE = 0xCE53_4352

    private let fields: CertificateFields
    private let label: [UInt8]?

    init(_ template: Template) throws {
        let kind: CK_OBJECT_CLASS = try required(template.number(CKA_CLASS), else: CKR_TEMPLATE_INCOMPLETE)
        try require(kind == CKO_CERTIFICATE, else: CKR_ATTRIBUTE_VALUE_INVALID)
        try require(template.flag(CKA_TOKEN) != nil, else: CKR_TEMPLATE_INCOMPLETE)
        let der: [UInt8] = try required(template.bytes(CKA_VALUE), else: CKR_TEMPLATE_INCOMPLETE)
        fields = try required(try? CertificateFields(der), else: CKR_ATTRIBUTE_VALUE_INVALID)
        label = try template.bytes(CKA_LABEL)
        // It takes its key's label and id, which is how programs pair the two.
        try fields.attributes.meet(template, except: [CKA_LABEL, CKA_ID, Self.email])
    }

    /// Replaces the key's certificate. The rest of the chain stays if the issuer is the same.
    func perform(on token: Token) throws -> CK_OBJECT_HANDLE {
        let subject: PublicHalf? = PublicHalf(der: fields.publicKeyInfo)
        let owners: [KeyEntry] = try token.list().filter { $0.publicHalf == subject }
        let entry: KeyEntry = try required(
            owners.first { $0.label == label } ?? owners.first, else: CKR_ATTRIBUTE_VALUE_INVALID)
        let former: CertificateFields? = try? entry.certificates.first.map(CertificateFields.init)
        let issuers: [[UInt8]] = former?.issuer == fields.issuer ? Array(entry.certificates.dropFirst()) : []
        try token.setCertificates([fields.der] + issuers, of: entry)
        return try required(entry.certificateHandles.first, else: CKR_FUNCTION_FAILED)
    }
}
