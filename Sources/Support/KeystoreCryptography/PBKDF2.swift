internal import CKeystoreOpenSSL
import KeystorePOSIX
import SecretMemory

/// PBKDF2-HMAC-SHA256 (RFC 8018), for reading other programs' formats. Ours use `Argon2id`.
package enum PBKDF2 {
    package static func derive(
        from password: SecretBytes, salt: [UInt8], rounds: Int, count: Int = 32
    ) throws(CryptographyError) -> SecretBytes {
        guard let rounds = Int32(exactly: rounds), let length = Int32(exactly: password.count),
            let saltLength = Int32(exactly: salt.count), let keyLength = Int32(exactly: count), count > 0
        else { throw .invalidKey }
        return try SecretBytes(count: count) { key throws(CryptographyError) in
            try check(
                password.withBytes {
                    PKCS5_PBKDF2_HMAC(
                        $0.bindMemory(to: CChar.self).baseAddress, length, salt, saltLength, rounds, EVP_sha256(),
                        keyLength, key.start)
                })
        }
    }
}
