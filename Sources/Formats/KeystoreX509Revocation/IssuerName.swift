import KeystoreCryptography
import KeystorePOSIX
import KeystoreText
import KeystoreX509
import SecretMemory

/// A distinguished name, for comparing. A revocation list may spell its issuer in another type of string, order, letter
/// case, spacing or Unicode form than the certificate does.
struct IssuerName {
    /// The same for every spelling.
    let digest: String
    /// With the one that release 0.1.0 stored for this spelling. It read every string as UTF-8 and only lowered its case.
    let digests: [String]

    init(_ name: ASN1) throws {
        func hash(_ attributes: [(ObjectID, String)]) throws -> String {
            try HashFunction.sha256.hash(
                DER.set(attributes.map { DER.sequence([DER.identifier($0), DER.text($1.lowercased())]) })
            ).hex
        }
        digest = try hash(
            name.children().flatMap { try $0.children(of: .set) }.map { attribute in
                let parts = try attribute.children(atLeast: 2)
                return (try parts[0].identifier(), Self.plainText(of: parts[1]))
            })
        digests = try [digest, hash(name.attributes().map { ($0.key, $0.value) })]
    }

    private static func plainText(of value: ASN1) -> String {
        let bytes = Array(value.content)
        func characters(ofSize size: Int) -> String {
            let units = stride(from: 0, to: bytes.count, by: size).map {
                bytes[$0...].prefix(size).reduce(UInt32(0)) { $0 << 8 | UInt32($1) }
            }
            return String(decoding: units, as: UTF32.self)
        }
        let text =
            switch value.tag {
            case .universal(28): characters(ofSize: 4)  // UniversalString
            case .universal(30): characters(ofSize: 2)  // BMPString
            // A TeletexString holds Latin-1 in practice.
            default: String(validating: bytes, as: UTF8.self) ?? characters(ofSize: 1)
            }
        let normal = SecretBytes(copying: text.utf8).normalized.map { String(decoding: $0.disclosed, as: UTF8.self) }
        return (normal ?? text).split(whereSeparator: \.isWhitespace).joined(separator: " ")
    }
}
