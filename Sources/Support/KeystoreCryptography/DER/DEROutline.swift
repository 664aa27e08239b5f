import KeystorePOSIX
import SecretMemory

/// The first values inside a DER value. Unlike `ASN1`, it copies no content, which here may be a key.
package struct DEROutline {
    /// More than any structure that is told by its outline has.
    private static let mostParts: Int = 16

    /// Each with its tag and length.
    package private(set) var parts: [SecretBytes] = []
    package private(set) var tags: [UInt8] = []
    /// False if the value or one of these parts is cut short.
    package private(set) var isWhole: Bool
    /// Whether bytes follow the value.
    let hasRest: Bool

    /// A value of indefinite length counts as reaching to the end, or to the zero that closes it.
    package init(_ der: SecretBytes) {
        let whole = Self.content(at: 0, in: der)
        isWhole = whole.upperBound <= der.count
        hasRest = whole.upperBound < der.count
        var next = whole.lowerBound
        while next < min(whole.upperBound, der.count), parts.count < Self.mostParts {
            let tag = der.withBytes { $0[next] }
            if tag == 0 { break }
            let end = Self.content(at: next, in: der).upperBound
            parts.append(der.slice(next..<end))
            tags.append(tag)
            isWhole = isWhole && end <= whole.upperBound
            next = end
        }
    }

    private static func content(at offset: Int, in der: SecretBytes) -> Range<Int> {
        der.withBytes { bytes in
            let first = Int(bytes.dropFirst(offset + 1).first ?? 0)
            let digits = first < 0x80 ? 0 : min(first - 0x80, 4)
            let length = bytes.dropFirst(offset + 2).prefix(digits).reduce(0) { $0 << 8 | Int($1) }
            let start = offset + 2 + digits
            return start..<(first == 0x80 ? bytes.count : start + (first < 0x80 ? first : length))
        }
    }
}
