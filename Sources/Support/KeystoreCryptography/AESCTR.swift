internal import CKeystoreOpenSSL
import KeystorePOSIX
import SecretMemory

/// AES-256 in counter mode. It authenticates nothing: any key turns any bytes into as many others.
package enum AESCTR {
    package static let ivSize: Int = 16

    /// Encrypts, and equally decrypts. A key and an IV together are good for one message.
    package static func apply(
        to input: SecretBytes, key: SecretBytes, iv: [UInt8]
    ) throws(CryptographyError) -> SecretBytes {
        guard key.count == 32, iv.count == ivSize, let count = Int32(exactly: input.count) else { throw .invalidKey }
        return try Handle(EVP_CIPHER_CTX_new(), free: EVP_CIPHER_CTX_free).use { context throws(CryptographyError) in
            try check(key.withBytes { EVP_EncryptInit_ex(context, EVP_aes_256_ctr(), nil, $0.start, iv) })
            return try SecretBytes(count: input.count) { output throws(CryptographyError) in
                var length: Int32 = 0
                try check(input.withBytes { EVP_EncryptUpdate(context, output.start, &length, $0.start, count) })
            }
        }
    }
}
