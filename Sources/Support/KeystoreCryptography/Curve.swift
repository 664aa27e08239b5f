internal import CKeystoreOpenSSL
import KeystorePOSIX
import SecretMemory

package enum Curve: Sendable {
    case p256, x25519

    /// The length of a private key, of a coordinate and of a shared secret.
    package var size: Int { 32 }

    var keyType: String { self == .p256 ? "EC" : "X25519" }

    var groupName: String? { self == .p256 ? "prime256v1" : nil }

    /// Makes an OpenSSL key from raw parts. OpenSSL checks that a point lies on its curve.
    func importKey(point: [UInt8]?, scalar: SecretBytes?) throws(CryptographyError) -> Handle {
        let builder = try Handle(OSSL_PARAM_BLD_new(), free: OSSL_PARAM_BLD_free)
        let number = try Handle(BN_secure_new(), free: BN_clear_free)
        // The builder keeps the pointers that it is given until the parameters are made.
        let parameters = try (point ?? []).withBytes {
            pointBytes throws(CryptographyError) in
            try (scalar ?? SecretBytes(copying: [])).withBytes { scalarBytes throws(CryptographyError) in
                try (Array((groupName ?? "").utf8) + [0]).withBytes { name throws(CryptographyError) in
                    if groupName != nil {
                        let text = name.baseAddress?.assumingMemoryBound(to: CChar.self)
                        try check(
                            OSSL_PARAM_BLD_push_utf8_string(builder.pointer, ("group" as StaticString).forC, text, 0))
                    }
                    if point != nil {
                        try check(
                            OSSL_PARAM_BLD_push_octet_string(
                                builder.pointer, ("pub" as StaticString).forC, pointBytes.start, pointBytes.count))
                    }
                    if scalar != nil { try push(scalarBytes, to: builder, through: number) }
                    return OSSL_PARAM_BLD_to_param(builder.pointer)
                }
            }
        }
        defer { withExtendedLifetime((builder, number)) {} }
        return try Handle(
            importing: parameters, as: keyType,
            selecting: scalar == nil ? SHIM_EVP_PKEY_PUBLIC_KEY : SHIM_EVP_PKEY_KEYPAIR)
    }

    func makeContext() throws(CryptographyError) -> Handle {
        try Handle(EVP_PKEY_CTX_new_from_name(nil, keyType, nil), free: EVP_PKEY_CTX_free)
    }

    private func push(
        _ scalar: UnsafeRawBufferPointer, to builder: Handle, through number: Handle
    ) throws(CryptographyError) {
        guard scalar.count == size else { throw .invalidKey }
        guard groupName != nil else {
            return try check(
                OSSL_PARAM_BLD_push_octet_string(builder.pointer, ("priv" as StaticString).forC, scalar.start, size))
        }
        guard BN_bin2bn(scalar.start, Int32(size), number.pointer) != nil else { throw .queued() }
        try check(OSSL_PARAM_BLD_push_BN(builder.pointer, ("priv" as StaticString).forC, number.pointer))
    }
}

extension StaticString {
    /// The text at an address that outlives a call, unlike a bridged `String`'s.
    var forC: UnsafePointer<CChar> { UnsafeRawPointer(utf8Start).assumingMemoryBound(to: CChar.self) }
}

extension Handle {
    /// A key of OpenSSL's `type`. It frees the parameters.
    convenience init(importing parameters: UnsafeMutablePointer<OSSL_PARAM>?, as type: String, selecting parts: Int32)
        throws(CryptographyError)
    {
        defer { OSSL_PARAM_free(parameters) }
        guard parameters != nil else { throw .queued() }
        var key: OpaquePointer?
        try Handle(EVP_PKEY_CTX_new_from_name(nil, type, nil), free: EVP_PKEY_CTX_free).use {
            context throws(CryptographyError) in
            try check(EVP_PKEY_fromdata_init(context))
            try check(EVP_PKEY_fromdata(context, &key, parts, parameters), else: .invalidKey)
        }
        try self.init(key, free: EVP_PKEY_free)
    }

    convenience init(publicKeyInfo der: [UInt8]) throws(CryptographyError) {
        let key = der.withUnsafeBufferPointer { bytes in
            var next = bytes.baseAddress
            return d2i_PUBKEY(nil, &next, bytes.count)
        }
        try self.init(key, free: EVP_PKEY_free, else: .invalidKey)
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
