import KeystorePOSIX
import SecretMemory

/// Standard, padded base64 (RFC 4648, section 4).
///
/// Secrets pass through here, so characters are computed, with no branch or table lookup that depends on them.
package enum Base64 {
    /// Encodes bytes that are not secret.
    package static func string(_ bytes: some ByteSource) -> String {
        text(bytes).withBytes { String(decoding: $0, as: UTF8.self) }
    }

    package static func text(_ bytes: some ByteSource) -> SecretBytes {
        var buffer = SecretBuffer()
        encode(bytes, into: &buffer)
        return buffer.finish()
    }

    package static func encode(_ source: some ByteSource, into buffer: inout SecretBuffer) {
        buffer.append(atMost: (source.count + 2) / 3 * 4) { text in
            source.withBytes { encode($0, into: text) }
            return text.count
        }
    }

    /// Nil for anything but the one encoding that `encode` gives: no blanks, no missing padding, no stray bits.
    package static func decode(_ source: some ByteSource) -> SecretBytes? {
        source.withBytes { text in
            guard text.count % 4 == 0 else { return nil }
            let padding = text.suffix(2).reversed().prefix { $0 == UInt8(ascii: "=") }.count
            var isValid = false
            let bytes = SecretBytes(count: text.count / 4 * 3 - padding) {
                isValid = decode(UnsafeRawBufferPointer(rebasing: text.dropLast(padding)), into: $0)
            }
            return isValid ? bytes : nil
        }
    }

    package static func unpaddedText(_ bytes: some ByteSource) -> SecretBytes {
        text(bytes).slice(0..<(bytes.count * 4 + 2) / 3)
    }

    /// Nil for anything but what `unpaddedText` gives.
    package static func decode(unpadded text: some ByteSource) -> SecretBytes? {
        let padding = [UInt8](repeating: UInt8(ascii: "="), count: -text.count & 3)
        return decode(SecretBytes(joining: text, padding)).flatMap { $0.count == text.count * 3 / 4 ? $0 : nil }
    }

    private static func encode(_ bytes: UnsafeRawBufferPointer, into text: UnsafeMutableRawBufferPointer) {
        var read = 0
        var written = 0
        while read < bytes.count {
            let left = bytes.count - read
            var group = Int32(bytes[read]) << 16
            if left > 1 { group |= Int32(bytes[read + 1]) << 8 }
            if left > 2 { group |= Int32(bytes[read + 2]) }
            text[written] = character(group >> 18)
            text[written + 1] = character(group >> 12 & 63)
            text[written + 2] = left > 1 ? character(group >> 6 & 63) : UInt8(ascii: "=")
            text[written + 3] = left > 2 ? character(group & 63) : UInt8(ascii: "=")
            read += 3
            written += 4
        }
    }

    private static func decode(_ text: UnsafeRawBufferPointer, into bytes: UnsafeMutableRawBufferPointer) -> Bool {
        var held: Int32 = 0
        var heldBits: Int32 = 0
        var faults: Int32 = 0
        var read = 0
        var written = 0
        while read < text.count {
            let value = sextet(Int32(text[read]))
            faults |= value
            held = (held << 6 | value & 63) & 0xFFF
            heldBits += 6
            if heldBits >= 8 {
                heldBits -= 8
                bytes[written] = UInt8(truncatingIfNeeded: held >> heldBits)
                written += 1
            }
            read += 1
        }
        return faults >= 0 && held & (1 << heldBits - 1) == 0
    }

    /// All ones if `value` is at least `bound`, and otherwise zero.
    @inline(__always)
    private static func mask(_ value: Int32, from bound: Int32) -> Int32 { (bound &- 1 &- value) >> 31 }

    private static func character(_ sextet: Int32) -> UInt8 {
        var code = sextet &+ 65
        code &+= mask(sextet, from: 26) & 6
        code &-= mask(sextet, from: 52) & 75
        code &-= mask(sextet, from: 62) & 15
        code &+= mask(sextet, from: 63) & 3
        return UInt8(truncatingIfNeeded: code)
    }

    /// The character's value, or -1.
    private static func sextet(_ code: Int32) -> Int32 {
        var value: Int32 = -1
        value &+= mask(code, from: 65) & ~mask(code, from: 91) & (code &- 64)
        value &+= mask(code, from: 97) & ~mask(code, from: 123) & (code &- 70)
        value &+= mask(code, from: 48) & ~mask(code, from: 58) & (code &+ 5)
        value &+= mask(code, from: 43) & ~mask(code, from: 44) & 63
        value &+= mask(code, from: 47) & ~mask(code, from: 48) & 64
        return value
    }
}
