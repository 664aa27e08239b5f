import KeystorePOSIX
import KeystoreText

package struct NotHexadecimal: Error {}

extension [UInt8] {
    /// Blanks may set fields apart.
    package init(hex: String) throws {
        guard let bytes = [UInt8](hex: hex.filter { !$0.isWhitespace }[...]) else { throw NotHexadecimal() }
        self = bytes
    }
}
