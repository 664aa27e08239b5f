internal import COpenSSL

package enum ECDSASignature {
    /// The DER form of two big-endian numbers, which may have leading zeros.
    package static func der(r: [UInt8], s: [UInt8]) throws(CryptographyError) -> [UInt8] {
        let signature: Handle = try Handle(ECDSA_SIG_new(), free: ECDSA_SIG_free)
        let numbers: [OpaquePointer?] = [r, s].map { (bytes: [UInt8]) in
            BN_bin2bn(bytes, Int32(clamping: bytes.count), nil)
        }
        // On success the signature owns both numbers.
        guard signature.use({ ECDSA_SIG_set0($0, numbers[0], numbers[1]) }) == 1 else {
            for number in numbers { BN_free(number) }
            throw .queued()
        }
        var der: UnsafeMutablePointer<UInt8>?
        let count: Int32 = signature.use { i2d_ECDSA_SIG($0, &der) }
        defer { shim_OPENSSL_free(der) }
        guard count > 0 else { throw .queued() }
        return Array(UnsafeBufferPointer(start: der, count: Int(count)))
    }
}
