import SecretMemory

package struct NotHexadecimal: Error {}

extension [UInt8] {
    /// Blanks may set fields apart.
    package init(hex: String) throws {
        let digits: [Character] = hex.filter { !$0.isWhitespace }
        self = try stride(from: 0, to: digits.count, by: 2).map { index in
            guard index + 1 < digits.count, let byte = UInt8(String(digits[index...index + 1]), radix: 16) else {
                throw NotHexadecimal()
            }
            return byte
        }
    }
}

extension SecretBytes {
    package var revealed: [UInt8] { withUnsafeBytes { Array($0) } }
}
