import JSON
import KeystoreAPI

/// A key's name. Aliases are equal only if their bytes are, as in the store, and unlike Swift's strings.
package struct Alias: Hashable, Sendable, CustomStringConvertible {
    private let bytes: [UInt8]

    package init?(_ text: String) {
        guard (1...Limits.alias).contains(text.utf8.count),
            !text.unicodeScalars.contains(where: { $0.properties.generalCategory == .control })
        else { return nil }
        bytes = Array(text.utf8)
    }

    package var description: String { String(decoding: bytes, as: UTF8.self) }
}

extension Alias: JSONDecodable {
    package init(json: JSON, _ strictness: Strictness) throws(JSONError) {
        guard let alias = Alias(try String(json: json, strictness)) else {
            throw .expected("1 to \(Limits.alias) bytes of text without control characters")
        }
        self = alias
    }
}

/// What identifies a key in the store.
struct KeyName: Hashable, Sendable {
    let owner: Owner
    let alias: Alias
}
