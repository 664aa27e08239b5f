import KeystoreCryptography
import KeystoreJSON
import KeystoreText

/// The id of an identity, a session, a flow or an event.
package struct UUID: Hashable, Sendable, JSONEncodable {
    /// In lowercase.
    package let text: String

    /// A random one, of version 4.
    init() throws(CryptographyError) {
        var bytes = try Random.bytes(16)
        bytes[6] = bytes[6] & 0x0F | 0x40
        bytes[8] = bytes[8] & 0x3F | 0x80
        text = [0..<4, 4..<6, 6..<8, 8..<10, 10..<16].map { Array(bytes[$0]).hex }.joined(separator: "-")
    }

    init?(_ text: String) {
        let groups = text.split(separator: "-", omittingEmptySubsequences: false)
        guard groups.map(\.utf8.count) == [8, 4, 4, 4, 12], [UInt8](hex: groups.joined()) != nil else { return nil }
        self.text = text.lowercased()
    }

    package var json: JSON { text.json }
}
