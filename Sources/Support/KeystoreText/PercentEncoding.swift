extension Sequence<UInt8> {
    /// Each byte as `%XX`. ASCII letters, digits and `others` stay as they are.
    package func percentEncoded(sparing others: String) -> String {
        let bytes = flatMap {
            $0.isLetterOrDigit || others.utf8.contains($0) ? [$0] : Array("%\([$0].hex.uppercased())".utf8)
        }
        return String(decoding: bytes, as: UTF8.self)
    }
}

extension UInt8 {
    /// In ASCII.
    package var isLetterOrDigit: Bool { (self | 0x20) &- 0x61 < 26 || self &- 0x30 < 10 }
}
