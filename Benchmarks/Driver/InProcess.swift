import CKeystoreOpenSSL

/// The limit: OpenSSL with a key and a context that are ready.
final class OpenSSLSigning: Work {
    let point: [UInt8]?
    private let context: OpaquePointer?

    init() throws {
        var key: OpaquePointer?
        let maker = EVP_PKEY_CTX_new_from_name(nil, "EC", nil)
        defer { EVP_PKEY_CTX_free(maker) }
        guard EVP_PKEY_keygen_init(maker) == 1, EVP_PKEY_CTX_set_group_name(maker, "P-256") == 1,
            EVP_PKEY_generate(maker, &key) == 1
        else { throw Trouble("OpenSSL made no key") }
        defer { EVP_PKEY_free(key) }
        var encoded: UnsafeMutablePointer<UInt8>?
        let count = EVP_PKEY_get1_encoded_public_key(key, &encoded)
        defer { shim_OPENSSL_free(encoded) }
        point = Array(UnsafeBufferPointer(start: encoded, count: count))
        context = EVP_PKEY_CTX_new_from_pkey(nil, key, nil)
        guard EVP_PKEY_sign_init(context) == 1 else { throw Trouble("OpenSSL cannot sign") }
    }

    deinit { EVP_PKEY_CTX_free(context) }

    func perform(_ input: [UInt8]) throws -> [UInt8] {
        try [UInt8](unsafeUninitializedCapacity: 72) { signature, count in
            count = signature.count
            guard EVP_PKEY_sign(context, signature.baseAddress, &count, input, input.count) == 1 else {
                throw Trouble("OpenSSL did not sign")
            }
        }
    }
}
