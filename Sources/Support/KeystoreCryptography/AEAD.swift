internal import CKeystoreOpenSSL
import KeystorePOSIX
import SecretMemory

/// An authenticated cipher under one key, for one thread. Sealed bytes are the ciphertext and then the tag.
/// The caller must never use a nonce twice with a key.
package final class AEAD {
    package static let nonceSize: Int = 12
    package static let tagSize: Int = 16

    private let context: Handle

    package convenience init(aesGCM key: SecretBytes) throws(CryptographyError) {
        try self.init(key.count == 16 ? EVP_aes_128_gcm() : EVP_aes_256_gcm(), key: key)
    }

    convenience init(chaCha20Poly1305 key: SecretBytes) throws(CryptographyError) {
        try self.init(EVP_chacha20_poly1305(), key: key)
    }

    private init(_ cipher: OpaquePointer?, key: SecretBytes) throws(CryptographyError) {
        guard key.count == EVP_CIPHER_get_key_length(cipher) else { throw .invalidKey }
        context = try Handle(EVP_CIPHER_CTX_new(), free: EVP_CIPHER_CTX_free)
        try check(
            context.use { context in key.withBytes { EVP_CipherInit_ex(context, cipher, nil, $0.start, nil, 1) } })
    }

    package func seal(
        _ plaintext: some ByteSource, nonce: [UInt8], associatedData: [UInt8]
    ) throws(CryptographyError) -> [UInt8] {
        var sealed = [UInt8](repeating: 0, count: plaintext.count + Self.tagSize)
        try sealed.withUnsafeMutableBufferPointer { output throws(CryptographyError) in
            try seal(
                plaintext, nonce: nonce, associatedData: associatedData, into: UnsafeMutableRawBufferPointer(output))
        }
        return sealed
    }

    package func open(
        _ sealed: some ByteSource, nonce: [UInt8], associatedData: [UInt8]
    ) throws(CryptographyError) -> SecretBytes {
        guard sealed.count >= Self.tagSize else { throw .notAuthentic }
        return try SecretBytes(count: sealed.count - Self.tagSize) { output throws(CryptographyError) in
            try open(sealed, nonce: nonce, associatedData: associatedData, into: output)
        }
    }

    /// Writes `plaintext.count + tagSize` bytes to the start of `output`.
    package func seal(
        _ plaintext: some ByteSource, nonce: [UInt8], associatedData: [UInt8],
        into output: UnsafeMutableRawBufferPointer
    ) throws(CryptographyError) {
        guard output.count >= plaintext.count + Self.tagSize else { throw .library("the output does not fit") }
        try plaintext.withBytes { input throws(CryptographyError) in
            try transform(input, into: output, encrypting: true, nonce: nonce, associatedData: associatedData)
            var length: Int32 = 0
            try check(EVP_CipherFinal_ex(context.pointer, output.start, &length))
            try check(
                EVP_CIPHER_CTX_ctrl(
                    context.pointer, EVP_CTRL_AEAD_GET_TAG, Int32(Self.tagSize), output.start + input.count))
        }
    }

    /// Writes `sealed.count - tagSize` bytes to the start of `output`, or zeroes `output` and fails.
    package func open(
        _ sealed: some ByteSource, nonce: [UInt8], associatedData: [UInt8], into output: UnsafeMutableRawBufferPointer
    ) throws(CryptographyError) {
        let count = sealed.count - Self.tagSize
        guard count >= 0 else { throw .notAuthentic }
        guard output.count >= count else { throw .library("the output does not fit") }
        do throws(CryptographyError) {
            try sealed.withBytes { input throws(CryptographyError) in
                var tag = Array(input[count...])
                let ciphertext = UnsafeRawBufferPointer(rebasing: input[..<count])
                try transform(ciphertext, into: output, encrypting: false, nonce: nonce, associatedData: associatedData)
                try check(EVP_CIPHER_CTX_ctrl(context.pointer, EVP_CTRL_AEAD_SET_TAG, Int32(Self.tagSize), &tag))
                var length: Int32 = 0
                try check(EVP_CipherFinal_ex(context.pointer, output.start, &length), else: .notAuthentic)
            }
        } catch {
            output.initializeMemory(as: UInt8.self, repeating: 0)
            throw error
        }
    }

    private func transform(
        _ input: UnsafeRawBufferPointer, into output: UnsafeMutableRawBufferPointer, encrypting: Bool, nonce: [UInt8],
        associatedData: [UInt8]
    ) throws(CryptographyError) {
        guard nonce.count == Self.nonceSize, let inputCount = Int32(exactly: input.count),
            let associatedCount = Int32(exactly: associatedData.count)
        else { throw .library("a length is out of range") }
        var length: Int32 = 0
        try check(EVP_CipherInit_ex(context.pointer, nil, nil, nil, nonce, encrypting ? 1 : 0))
        if associatedCount > 0 {
            try check(EVP_CipherUpdate(context.pointer, nil, &length, associatedData, associatedCount))
        }
        if inputCount > 0 {
            try check(EVP_CipherUpdate(context.pointer, output.start, &length, input.start, inputCount))
        }
    }
}
