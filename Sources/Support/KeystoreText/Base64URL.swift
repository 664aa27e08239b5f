import KeystorePOSIX
import SecretMemory

/// The base64 of JOSE (RFC 7515, section 2): `-` and `_` for `+` and `/`, and no padding.
package enum Base64URL {
    package static func encode(_ bytes: some ByteSource) -> SecretBytes { swapped(Base64.unpaddedText(bytes)) }

    package static func decode(_ text: some ByteSource) -> SecretBytes? { Base64.decode(unpadded: swapped(text)) }

    /// Exchanges each alphabet's two characters for the other's. Keys pass through here, so no branch depends on them.
    private static func swapped(_ text: some ByteSource) -> SecretBytes {
        func flip(_ byte: UInt8, between one: Unicode.Scalar, and other: Unicode.Scalar) -> UInt8 {
            let pair = (UInt8(ascii: one), UInt8(ascii: other))
            let isEither = (Int32(byte ^ pair.0) &* Int32(byte ^ pair.1) &- 1) >> 31
            return (pair.0 ^ pair.1) & UInt8(truncatingIfNeeded: isEither)
        }
        return SecretBytes(count: text.count) { result in
            text.withBytes { bytes in
                for (index, byte) in bytes.enumerated() {
                    result[index] = byte ^ flip(byte, between: "+", and: "-") ^ flip(byte, between: "/", and: "_")
                }
            }
        }
    }
}
