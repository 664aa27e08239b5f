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
