internal import CKeystoreOpenSSL

package enum ECDSASignature {
    /// The two numbers of a DER signature, big-endian and padded to `size` bytes.
    package static func numbers(of der: [UInt8], size: Int) throws(CryptographyError) -> (r: [UInt8], s: [UInt8]) {
        let parsed = der.withUnsafeBufferPointer { bytes in
            var next = bytes.baseAddress
            return d2i_ECDSA_SIG(nil, &next, bytes.count)
        }
        return try Handle(parsed, free: ECDSA_SIG_free).use { signature throws(CryptographyError) in
            var r = [UInt8](repeating: 0, count: size)
            var s = [UInt8](repeating: 0, count: size)
            guard BN_bn2binpad(ECDSA_SIG_get0_r(signature), &r, Int32(clamping: size)) > 0,
                BN_bn2binpad(ECDSA_SIG_get0_s(signature), &s, Int32(clamping: size)) > 0
            else { throw .queued() }
            return (r, s)
        }
    }

    /// The DER form of two big-endian numbers, which may have leading zeros.
    package static func der(r: [UInt8], s: [UInt8]) throws(CryptographyError) -> [UInt8] {
        let signature = try Handle(ECDSA_SIG_new(), free: ECDSA_SIG_free)
        let numbers = [r, s].map { (bytes: [UInt8]) in
            BN_bin2bn(bytes, Int32(clamping: bytes.count), nil)
        }
        // On success the signature owns both numbers.
        guard signature.use({ ECDSA_SIG_set0($0, numbers[0], numbers[1]) }) == 1 else {
            for number in numbers { BN_free(number) }
            throw .queued()
        }
        var der: UnsafeMutablePointer<UInt8>?
        let count = signature.use { i2d_ECDSA_SIG($0, &der) }
        defer { shim_OPENSSL_free(der) }
        guard count > 0 else { throw .queued() }
        return Array(UnsafeBufferPointer(start: der, count: Int(count)))
    }
}
