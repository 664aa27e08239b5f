internal import CKeystoreOpenSSL
import KeystorePOSIX
import SecretMemory

/// AES-GCM under one key of 16 or 32 bytes, for one thread. Sealed bytes are the ciphertext and then the tag.
/// The caller must never use a nonce twice with a key.
package final class AESGCM {
    package static let nonceSize: Int = 12
    package static let tagSize: Int = 16

    private let context: Handle

    package init(key: SecretBytes) throws(CryptographyError) {
        guard key.count == 16 || key.count == 32 else { throw .invalidKey }
        let cipher = key.count == 16 ? EVP_aes_128_gcm() : EVP_aes_256_gcm()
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

extension AESGCM {
    /// Seals under a random nonce, which leads the result. Sound for up to 2³² messages under one key.
    package static func wrap(
        _ secret: SecretBytes, key: SecretBytes, associatedData: [UInt8]
    ) throws(CryptographyError) -> [UInt8] {
        let nonce = try Random.bytes(nonceSize)
        return try nonce + AESGCM(key: key).seal(secret, nonce: nonce, associatedData: associatedData)
    }

    package static func unwrap(
        _ wrapped: some ByteSource, key: SecretBytes, associatedData: [UInt8]
    ) throws(CryptographyError) -> SecretBytes {
        guard wrapped.count >= nonceSize else { throw .notAuthentic }
        return try wrapped.withBytes { bytes throws(CryptographyError) in
            try AESGCM(key: key).open(
                UnsafeRawBufferPointer(rebasing: bytes[nonceSize...]), nonce: Array(bytes[..<nonceSize]),
                associatedData: associatedData)
        }
    }
}
