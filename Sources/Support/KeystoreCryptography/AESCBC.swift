internal import CKeystoreOpenSSL
import KeystorePOSIX
import SecretMemory

/// AES-128 in CBC mode with PKCS#7 padding, as the Secret Service prescribes. It authenticates nothing.
package enum AESCBC {
    package static let blockSize: Int = 16

    package static func encrypt(_ plaintext: SecretBytes, key: SecretBytes, iv: SecretBytes) throws -> SecretBytes {
        try transform(plaintext, key: key, iv: iv, encrypting: true)
    }

    package static func decrypt(_ ciphertext: SecretBytes, key: SecretBytes, iv: SecretBytes) throws -> SecretBytes {
        try transform(ciphertext, key: key, iv: iv, encrypting: false)
    }

    private static func transform(_ input: SecretBytes, key: SecretBytes, iv: SecretBytes, encrypting: Bool) throws
        -> SecretBytes
    {
        guard key.count == blockSize, iv.count == blockSize, let count = Int32(exactly: input.count) else {
            throw CryptographyError.invalidKey
        }
        return try Handle(EVP_CIPHER_CTX_new(), free: EVP_CIPHER_CTX_free).use { context in
            try check(
                key.withBytes { key in
                    iv.withBytes {
                        EVP_CipherInit_ex(context, EVP_aes_128_cbc(), nil, key.start, $0.start, encrypting ? 1 : 0)
                    }
                })
            var written: Int32 = 0
            var rest: Int32 = 0
            let output = try SecretBytes(count: input.count + blockSize) { output in
                try check(input.withBytes { EVP_CipherUpdate(context, output.start, &written, $0.start, count) })
                try check(EVP_CipherFinal_ex(context, output.start + Int(written), &rest), else: .notAuthentic)
            }
            return output.slice(0..<Int(written) + Int(rest))
        }
    }
}
