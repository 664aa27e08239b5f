import Cryptography
import JSON
import POSIX
import SecretMemory

/// 160 random bits for a person to write down, as 32 symbols of Crockford's base 32. It needs no guard.
package struct RecoveryCode: Sendable {
    private static let alphabet: [UInt8] = Array("0123456789ABCDEFGHJKMNPQRSTVWXYZ".utf8)
    private static let length: Int = 32

    /// In capitals, without separators.
    let symbols: SecretBytes

    static func random() throws -> RecoveryCode {
        var symbols: SecretBuffer = SecretBuffer()
        try Random.secret(length).withBytes { for byte in $0 { symbols.append(alphabet[Int(byte & 31)]) } }
        return RecoveryCode(symbols: symbols.finish())
    }
}

extension RecoveryCode: JSONCodable {
    /// In groups of four.
    package var json: JSON {
        var text: SecretBuffer = SecretBuffer()
        for start in stride(from: 0, to: symbols.count, by: 4) {
            if start > 0 { text.append(UInt8(ascii: "-")) }
            text.append(symbols.slice(start..<start + 4))
        }
        return .string(.secret(text.finish()))
    }

    /// Reads it as people copy it: in either case, with any separators, and with O for 0 and I or L for 1.
    package init(json: JSON, _ strictness: Strictness) throws(JSONError) {
        var symbols: SecretBuffer = SecretBuffer()
        try SecretText(json: json, strictness).utf8.slice(0..<1024).withBytes { text in
            for byte in text {
                let capital: UInt8 = (UInt8(ascii: "a")...UInt8(ascii: "z")).contains(byte) ? byte - 32 : byte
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
}
