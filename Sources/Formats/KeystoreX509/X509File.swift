import KeystoreCryptography
import KeystorePEM
import SecretMemory

/// A file of certificates or of revocation lists. Not for private keys: what it gives is not wiped.
package enum X509File {
    /// The DER of each PEM block with this label. A file that starts as DER does is taken for DER. Certificates may
    /// also come in PKCS#7 bundles.
    package static func items(_ label: String, in file: [UInt8]) throws(X509Error) -> [[UInt8]] {
        let takesBundles = label == "CERTIFICATE"
        if takesBundles, let bundled = PKCS7.certificates(in: file) { return bundled }
        let raw = Certificate.split(file)
        if let first = raw.first, first.count > 0x80 { return raw }
        let blocks = PEMBlock.all(in: SecretBytes(copying: file)).filter {
            $0.isLabelled(label) || takesBundles && $0.isLabelled("PKCS7")
        }
        let begun = blocks.filter { !$0.lacksBeginLine }
        if let damaged = begun.firstIndex(where: { $0.body == nil }) {
            throw X509Error("block \(damaged + 1) of the PEM file is missing or malformed")
        }
        guard !begun.isEmpty else { throw X509Error("there is no \"BEGIN \(label)\" in the file") }
        guard begun.count == blocks.count else {
            throw X509Error("a block of the PEM file has lost its BEGIN line, or that line's plain dashes")
        }
        return takesBundles ? blocks.flatMap(\.certificates) : blocks.compactMap { $0.body?.disclosed }
    }
}
