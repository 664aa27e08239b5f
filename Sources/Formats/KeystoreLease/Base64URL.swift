import KeystorePOSIX
import KeystoreText
import SecretMemory

/// The base64 of JOSE (RFC 7515, section 2): `-` and `_` for `+` and `/`, and no padding.
enum Base64URL {
    private static let padding: UInt8 = UInt8(ascii: "=")

    static func encode(_ bytes: some ByteSource) -> SecretBytes {
        swapped(Base64.text(bytes).slice(0..<(bytes.count * 4 + 2) / 3))
    }

    static func decode(_ text: some ByteSource) -> SecretBytes? {
        guard !text.withBytes({ $0.contains(padding) }) else { return nil }
        return Base64.decode(SecretBytes(joining: swapped(text), [UInt8](repeating: padding, count: -text.count & 3)))
    }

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
