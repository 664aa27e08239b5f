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
        let context = try Handle(EVP_KDF_fetch(nil, "HKDF", nil), free: EVP_KDF_free).use {
            kdf throws(CryptographyError) in try Handle(EVP_KDF_CTX_new(kdf), free: EVP_KDF_CTX_free)
        }
        // OpenSSL only reads these, and only during the call.
        func text(_ name: StaticString, _ value: StaticString) -> OSSL_PARAM {
            OSSL_PARAM_construct_utf8_string(name.forC, UnsafeMutablePointer(mutating: value.forC), 0)
        }
        func bytes(_ name: StaticString, _ value: UnsafeRawBufferPointer) -> OSSL_PARAM {
            OSSL_PARAM_construct_octet_string(name.forC, UnsafeMutableRawPointer(mutating: value.start), value.count)
        }
        return try SecretBytes(count: count) { output throws(CryptographyError) in
            try check(
                key.withBytes { key in
                    info.withBytes { info in
                        let parameters = [
                            text("mode", "EXPAND_ONLY"), text("digest", "SHA256"), bytes("key", key),
                            bytes("info", info),
                            OSSL_PARAM_construct_end(),
                        ]
                        return context.use { EVP_KDF_derive($0, output.start, count, parameters) }
                    }
                })
        }
    }
}
