internal import CKeystoreOpenSSL
import KeystorePOSIX
import SecretMemory

/// AES in CFB mode with a zero IV, as a TPM protects a credential. It authenticates nothing, and a key is good for one
/// message.
package enum AESCFB {
    package static func encrypt(_ plaintext: SecretBytes, key: SecretBytes) throws(CryptographyError) -> [UInt8] {
        guard key.count == 16 || key.count == 32 else { throw .invalidKey }
        let cipher = key.count == 16 ? EVP_aes_128_cfb128() : EVP_aes_256_cfb128()
        let zeros = [UInt8](repeating: 0, count: 16)
        var output = [UInt8](repeating: 0, count: plaintext.count)
        var length: Int32 = 0
        try Handle(EVP_CIPHER_CTX_new(), free: EVP_CIPHER_CTX_free).use { context throws(CryptographyError) in
            try check(key.withBytes { EVP_EncryptInit_ex(context, cipher, nil, $0.start, zeros) })
            try check(
                plaintext.withBytes {
                    EVP_EncryptUpdate(context, &output, &length, $0.start, Int32(clamping: $0.count))
                })
        }
        return output
    }
}
