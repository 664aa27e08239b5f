import KeystoreAPI
import KeystoreJSON

/// A record's label. Aliases are equal only if their bytes are, as in the store, and unlike Swift's strings.
package struct Alias: Hashable, Sendable, CustomStringConvertible {
    private let bytes: [UInt8]

    package init?(_ text: String) {
        guard text.isLabel(ofAtMost: Limits.alias) else { return nil }
        bytes = Array(text.utf8)
    }

    package var description: String { String(decoding: bytes, as: UTF8.self) }

    func starts(with prefix: String) -> Bool { bytes.starts(with: prefix.utf8) }

    package func hash(into hasher: inout Hasher) { bytes.withUnsafeBytes { hasher.combine(bytes: $0) } }
}

extension String {
    /// Whether it has 1 to `limit` bytes, and no control character.
    func isLabel(ofAtMost limit: Int) -> Bool {
        (1...limit).contains(utf8.count)
            && !unicodeScalars.contains { $0.value < 0x20 || (0x7F...0x9F).contains($0.value) }
    }
}

extension Alias: JSONDecodable {
    package init(json: JSON, _ strictness: Strictness) throws(JSONError) {
        guard let alias = Alias(try String(json: json, strictness)) else {
            throw .expected("1 to \(Limits.alias) bytes of text without control characters")
        }
        self = alias
    }
}
