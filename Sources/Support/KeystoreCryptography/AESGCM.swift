import KeystorePOSIX
import SecretMemory

/// One secret under one key of 16 or 32 bytes.
package enum AESGCM {
    /// Seals under a random nonce, which leads the result. Sound for up to 2³² messages under one key.
    package static func wrap(
        _ secret: SecretBytes, key: SecretBytes, associatedData: [UInt8]
    ) throws(CryptographyError) -> [UInt8] {
        let nonce = try Random.bytes(AEAD.nonceSize)
        return try nonce + AEAD(aesGCM: key).seal(secret, nonce: nonce, associatedData: associatedData)
    }

    package static func unwrap(
        _ wrapped: some ByteSource, key: SecretBytes, associatedData: [UInt8]
    ) throws(CryptographyError) -> SecretBytes {
        guard wrapped.count >= AEAD.nonceSize else { throw .notAuthentic }
        return try wrapped.withBytes { bytes throws(CryptographyError) in
            try AEAD(aesGCM: key).open(
                UnsafeRawBufferPointer(rebasing: bytes[AEAD.nonceSize...]), nonce: Array(bytes[..<AEAD.nonceSize]),
                associatedData: associatedData)
        }
    }
}
