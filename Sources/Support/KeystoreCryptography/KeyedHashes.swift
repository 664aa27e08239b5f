internal import CKeystoreOpenSSL
import KeystorePOSIX
import SecretMemory

package enum HMAC {
    package static func authenticate(
        _ message: some ByteSource, key: SecretBytes, hash: HashFunction = .sha256
    ) throws(CryptographyError) -> SecretBytes {
        try SecretBytes(count: hash.size) { tag throws(CryptographyError) in
            let result = key.withBytes { key in
                message.withBytes { message in
                    EVP_Q_mac(
                        nil, "HMAC", nil, hash.rawValue, nil, key.start, key.count, message.start, message.count,
                        tag.start,
                        tag.count, nil)
                }
            }
            guard result != nil else { throw .queued() }
        }
    }
}

/// HKDF-SHA256 (RFC 5869).
package enum HKDF {
    package static func derive(
        from secret: SecretBytes, salt: [UInt8] = [], label: String, count: Int = 32
    ) throws(CryptographyError) -> SecretBytes {
        try expand(extract(secret, salt: salt), info: Array(label.utf8), count: count)
    }

    /// The RFC defines this step as one HMAC.
    package static func extract(_ material: some ByteSource, salt: some ByteSource) throws(CryptographyError)
        -> SecretBytes
    {
        try HMAC.authenticate(material, key: SecretBytes(joining: salt))
    }

    static func expand(_ key: SecretBytes, info: [UInt8], count: Int) throws(CryptographyError) -> SecretBytes {
        let context = try Handle(EVP_PKEY_CTX_new_from_name(nil, "HKDF", nil), free: EVP_PKEY_CTX_free)
        return try context.use { context throws(CryptographyError) in
            try check(EVP_PKEY_derive_init(context))
            try check(EVP_PKEY_CTX_set_hkdf_mode(context, EVP_KDF_HKDF_MODE_EXPAND_ONLY))
            try check(EVP_PKEY_CTX_set_hkdf_md(context, EVP_sha256()))
            try check(key.withBytes { EVP_PKEY_CTX_set1_hkdf_key(context, $0.start, Int32(clamping: $0.count)) })
            try check(info.withBytes { EVP_PKEY_CTX_add1_hkdf_info(context, $0.start, Int32(clamping: $0.count)) })
            return try SecretBytes(count: count) { output throws(CryptographyError) in
                var length = count
                try check(EVP_PKEY_derive(context, output.start, &length))
            }
        }
    }
}
