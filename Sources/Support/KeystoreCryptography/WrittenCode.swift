import SecretMemory

/// A random code for a person to copy, in Crockford's base 32: five bits a symbol.
package struct WrittenCode: Sendable {
    private static let alphabet: [UInt8] = Array("0123456789ABCDEFGHJKMNPQRSTVWXYZ".utf8)

    /// In capitals, without separators.
    package let symbols: SecretBytes

    package init(randomSymbols count: Int) throws(CryptographyError) {
        var symbols = SecretBuffer()
        try Random.secret(count).withUnsafeBytes { for byte in $0 { symbols.append(Self.alphabet[Int(byte & 31)]) } }
        self.symbols = symbols.finish()
    }

    /// Reads it as people copy it: in either case, with any separators, and with O for 0 and I or L for 1.
    package init(reading text: SecretBytes) {
        var symbols = SecretBuffer()
        text.slice(0..<1024).withUnsafeBytes { text in
            for byte in text {
                let capital = (UInt8(ascii: "a")...UInt8(ascii: "z")).contains(byte) ? byte - 32 : byte
                switch Unicode.Scalar(capital) {
                case "O": symbols.append(UInt8(ascii: "0"))
                case "I", "L": symbols.append(UInt8(ascii: "1"))
                case "0"..."9", "A"..."Z": symbols.append(capital)
                default: continue
                }
            }
        }
        self.symbols = symbols.finish()
    }

    /// In groups of four.
    package var text: SecretBytes {
        var text = SecretBuffer()
        for start in stride(from: 0, to: symbols.count, by: 4) {
            if start > 0 { text.append(UInt8(ascii: "-")) }
            text.append(symbols.slice(start..<start + 4))
        }
        return text.finish()
    }
}
