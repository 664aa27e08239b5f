internal import CKeystoreOpenSSL
import KeystorePOSIX
import SecretMemory

extension StaticString {
    /// The text at an address that outlives a call, unlike a bridged `String`'s.
    var forC: UnsafePointer<CChar> { UnsafeRawPointer(utf8Start).assumingMemoryBound(to: CChar.self) }
}

extension Handle {
    /// A context for making a key of OpenSSL's `type`.
    convenience init(contextFor type: String) throws(CryptographyError) {
        try self.init(EVP_PKEY_CTX_new_from_name(nil, type, nil), free: EVP_PKEY_CTX_free)
    }

    /// A key of OpenSSL's `type`. It frees the parameters.
    convenience init(importing parameters: UnsafeMutablePointer<OSSL_PARAM>?, as type: String, selecting parts: Int32)
        throws(CryptographyError)
    {
        defer { OSSL_PARAM_free(parameters) }
        guard parameters != nil else { throw .queued() }
        var key: OpaquePointer?
        try Handle(contextFor: type).use { context throws(CryptographyError) in
            try check(EVP_PKEY_fromdata_init(context))
            try check(EVP_PKEY_fromdata(context, &key, parts, parameters), else: .invalidKey)
        }
        try self.init(key, free: EVP_PKEY_free)
    }

    /// The same, from numbers under OpenSSL's names for them.
    convenience init(numbers: [(name: StaticString, value: Handle)], as type: String, selecting parts: Int32)
        throws(CryptographyError)
    {
        let builder = try Handle(OSSL_PARAM_BLD_new(), free: OSSL_PARAM_BLD_free)
        // The builder keeps the names and the numbers by reference.
        defer { withExtendedLifetime((builder, numbers)) {} }
        for (name, value) in numbers { try check(OSSL_PARAM_BLD_push_BN(builder.pointer, name.forC, value.pointer)) }
        try self.init(importing: OSSL_PARAM_BLD_to_param(builder.pointer), as: type, selecting: parts)
    }

    convenience init(publicKeyInfo der: [UInt8]) throws(CryptographyError) {
        try self.init(der.parsed { d2i_PUBKEY(nil, $0, $1) }, free: EVP_PKEY_free, else: .invalidKey)
    }

    /// A new key from this context. `configure` returns 1 on success.
    func generateKey(configure: (OpaquePointer) -> Int32 = { _ in 1 }) throws(CryptographyError) -> Handle {
        var key: OpaquePointer?
        try check(use(EVP_PKEY_keygen_init))
        try check(use(configure))
        try check(use { EVP_PKEY_generate($0, &key) })
        return try Handle(key, free: EVP_PKEY_free)
    }

    /// One of this key's numbers, big-endian. Given a `size`, it must fit that, and is padded to it.
    func number(_ name: String, size: Int? = nil) throws(CryptographyError) -> SecretBytes {
        var pointer: OpaquePointer?
        try check(use { EVP_PKEY_get_bn_param($0, name, &pointer) }, else: .invalidKey)
        return try Handle(pointer, free: BN_clear_free).use { number throws(CryptographyError) in
            try SecretBytes(count: size ?? Int(BN_num_bits(number) + 7) / 8) { bytes throws(CryptographyError) in
                guard BN_bn2binpad(number, bytes.start, Int32(bytes.count)) >= 0 else { throw .invalidKey }
            }
        }
    }

    /// A context for one operation with this key.
    func makeOperation() throws(CryptographyError) -> Handle {
        try Handle(use { EVP_PKEY_CTX_new_from_pkey(nil, $0, nil) }, free: EVP_PKEY_CTX_free)
    }

    /// This key's public point, uncompressed.
    func encodedPoint() throws(CryptographyError) -> [UInt8] {
        var point: UnsafeMutablePointer<UInt8>?
        let count = use { EVP_PKEY_get1_encoded_public_key($0, &point) }
        defer { shim_OPENSSL_free(point) }
        try check(count > 0 ? 1 : 0, else: .invalidKey)
        return Array(UnsafeBufferPointer(start: point, count: count))
    }
}
