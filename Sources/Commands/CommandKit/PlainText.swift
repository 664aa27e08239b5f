import KeystorePOSIX
import SecretMemory

extension SecretBytes {
    /// Whether it is UTF-8 that cannot alter a terminal's display.
    package var isPlainText: Bool { withBytes(Self.isPlainText) }

    /// Decodes in place, so that the secret never lies in a `String`.
    private static func isPlainText(_ bytes: UnsafeRawBufferPointer) -> Bool {
        var decoder = UTF8()
        var rest = bytes.makeIterator()
        var previous: Unicode.Scalar?
        while true {
            switch decoder.decode(&rest) {
            case .emptyInput: return previous != "\r"
            case .error: return false
            case .scalarValue(let scalar):
                // A carriage return that ends no line would let text overwrite text.
                if previous == "\r", scalar != "\n" { return false }
                if scalar.altersDisplay, !"\t\r\n".unicodeScalars.contains(scalar) { return false }
                previous = scalar
            }
        }
    }
}
