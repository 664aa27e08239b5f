internal import CKeystoreOpenSSL
import KeystorePOSIX
import SecretMemory

/// AES-128 in CBC mode with PKCS#7 padding, as the Secret Service prescribes. It authenticates nothing.
package enum AESCBC {
    package static let blockSize: Int = 16

    package static func encrypt(_ plaintext: SecretBytes, key: SecretBytes, iv: SecretBytes) throws -> SecretBytes {
        try runCipher(EVP_aes_128_cbc(), on: plaintext, key: key, iv: iv, encrypting: true, isPadded: true)
    }

    package static func decrypt(_ ciphertext: SecretBytes, key: SecretBytes, iv: SecretBytes) throws -> SecretBytes {
        try runCipher(EVP_aes_128_cbc(), on: ciphertext, key: key, iv: iv, encrypting: false, isPadded: true)
    }
}

/// AES in CFB mode with a zero IV, as a TPM protects a credential. It authenticates nothing, and a key is good for one
/// message.
package enum AESCFB {
    package static func encrypt(_ plaintext: SecretBytes, key: SecretBytes) throws(CryptographyError) -> [UInt8] {
        let cipher = key.count == 16 ? EVP_aes_128_cfb128() : EVP_aes_256_cfb128()
        let zeros = [UInt8](repeating: 0, count: 16)
        return try runCipher(cipher, on: plaintext, key: key, iv: zeros, encrypting: true).disclosed
    }
}

/// AES-256 in counter mode. It authenticates nothing: any key turns any bytes into as many others.
package enum AESCTR {
    package static let ivSize: Int = 16

    /// Encrypts, and equally decrypts. A key and an IV together are good for one message.
    package static func apply(
        to input: SecretBytes, key: SecretBytes, iv: [UInt8]
    ) throws(CryptographyError) -> SecretBytes {
        try runCipher(EVP_aes_256_ctr(), on: input, key: key, iv: iv, encrypting: true)
    }
}

/// Unless `isPadded`, a block cipher takes whole blocks, and no tag is checked.
func runCipher(
    _ cipher: OpaquePointer?, on input: SecretBytes, key: SecretBytes, iv: some ByteSource, encrypting: Bool,
    isPadded: Bool = false
) throws(CryptographyError) -> SecretBytes {
    guard key.count == EVP_CIPHER_get_key_length(cipher), iv.count == EVP_CIPHER_get_iv_length(cipher),
        let count = Int32(exactly: input.count)
    else { throw .invalidKey }
    return try Handle(EVP_CIPHER_CTX_new(), free: EVP_CIPHER_CTX_free).use { context throws(CryptographyError) in
        try check(
            key.withBytes { key in
                iv.withBytes { EVP_CipherInit_ex2(context, cipher, key.start, $0.start, encrypting ? 1 : 0, nil) }
            })
        try check(EVP_CIPHER_CTX_set_padding(context, isPadded ? 1 : 0))
        var written: Int32 = 0
        var rest: Int32 = 0
        let room = input.count + Int(EVP_MAX_BLOCK_LENGTH)
        let output = try SecretBytes(count: room) { output throws(CryptographyError) in
            try check(input.withBytes { EVP_CipherUpdate(context, output.start, &written, $0.start, count) })
            guard isPadded else { return }
            try check(EVP_CipherFinal_ex(context, output.start + Int(written), &rest), else: .notAuthentic)
        }
        return output.slice(0..<Int(written) + Int(rest))
    }
}
