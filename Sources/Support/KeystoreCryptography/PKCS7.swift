internal import CKeystoreOpenSSL
import KeystorePOSIX

/// The `.p7b` bundle in which CAs send certificates. OpenSSL reads it, since many are BER.
package enum PKCS7 {
    /// The DER of each. Nil if this is no bundle, or a damaged or empty one.
    package static func certificates(in bundle: [UInt8]) -> [[UInt8]]? {
        defer { ERR_clear_error() }
        guard let content = bundle.parsed(by: { d2i_CMS_ContentInfo(nil, $0, $1) }) else { return nil }
        defer { CMS_ContentInfo_free(content) }
        let list = CMS_get1_certs(content)
        defer { OPENSSL_sk_free(list) }
        var ders: [[UInt8]] = []
        while let certificate = OpaquePointer(OPENSSL_sk_shift(list)) {
            defer { X509_free(certificate) }
            var der: UnsafeMutablePointer<UInt8>?
            let count = i2d_X509(certificate, &der)
            defer { shim_OPENSSL_free(der) }
            ders.append(Array(UnsafeBufferPointer(start: der, count: Int(max(count, 0)))))
        }
        return ders.isEmpty ? nil : ders
    }
}
