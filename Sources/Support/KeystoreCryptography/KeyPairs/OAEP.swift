internal import CKeystoreOpenSSL
import KeystorePOSIX
import SecretMemory

/// RFC 8017's padding for encryption, with one hash for both the label and the mask.
package enum OAEP {
    /// The message in a block that hardware has decrypted, or nil if its padding is wrong. OpenSSL takes the same time
    /// whatever is wrong, since telling faults apart would let a caller decrypt any ciphertext (Manger's attack).
    package static func message(in block: SecretBytes, modulusSize: Int, hash: HashFunction) throws(CryptographyError)
        -> SecretBytes?
    {
        defer { ERR_clear_error() }
        // OpenSSL's time is constant only for a block of the modulus's length.
        let block = SecretBytes(joining: [UInt8](repeating: 0, count: max(modulusSize - block.count, 0)), block)
        let algorithm = try hash.algorithm()
        var length: Int32 = -1
        let message = SecretBytes(count: modulusSize) { message in
            length = block.withBytes {
                shim_unpad_oaep(
                    message.start, Int32(clamping: modulusSize), $0.start, Int32(clamping: $0.count), algorithm)
            }
        }
        return length < 0 ? nil : message.slice(0..<Int(length))
    }

    static func choose(with hash: HashFunction, in context: OpaquePointer) throws(CryptographyError) {
        try check(EVP_PKEY_CTX_set_rsa_padding(context, RSA_PKCS1_OAEP_PADDING))
        try check(EVP_PKEY_CTX_set_rsa_oaep_md(context, hash.algorithm()))
        try check(EVP_PKEY_CTX_set_rsa_mgf1_md(context, hash.algorithm()))
    }
}
