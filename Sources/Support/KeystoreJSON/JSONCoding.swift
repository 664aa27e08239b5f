import KeystorePOSIX
import KeystoreText
import SecretMemory

package protocol JSONEncodable {
    var json: JSON { get }
}

package protocol JSONDecodable {
    init(json: JSON, _ strictness: Strictness) throws(JSONError)
}

package typealias JSONCodable = JSONEncodable & JSONDecodable

/// What a reader does with a member or an enum value that it does not know.
package enum Strictness: Sendable {
    /// For requests and stored records, where the unknown may be a restriction.
    case refuseUnknown
    /// For replies, which may come from a newer peer.
    case ignoreUnknown
}

extension JSON: JSONCodable {
    package var json: JSON { self }

    package init(json: JSON, _: Strictness) { self = json }

    /// The member, if it is a string. Not for secrets.
    package func text(_ name: String) -> String? { self[name].flatMap { try? String(json: $0, .ignoreUnknown) } }

    /// The member's elements, if it is an array.
    package func list(_ name: String) -> [JSON] {
        guard case .array(let elements) = self[name] else { return [] }
        return elements
    }
}

extension Bool: JSONCodable {
    package var json: JSON { .bool(self) }

    package init(json: JSON, _: Strictness) throws(JSONError) {
        guard case .bool(let value) = json else { throw .expected("true or false") }
        self = value
    }
}

extension Int: JSONCodable {
    package var json: JSON { .integer(self) }

    package init(json: JSON, _: Strictness) throws(JSONError) {
        guard case .integer(let value) = json else { throw .expected("a whole number that fits in 64 bits") }
        self = value
    }
}

extension String: JSONCodable {
    package var json: JSON { .string(.plain(self)) }

    package init(json: JSON, _ strictness: Strictness) throws(JSONError) {
        self = try SecretText(json: json, strictness).utf8.withBytes { String(decoding: $0, as: UTF8.self) }
    }
}

/// A string that is a secret.
package struct SecretText: JSONCodable {
    package let utf8: SecretBytes

    /// Nil unless the bytes are UTF-8.
    package init?(utf8: SecretBytes) {
        guard utf8.isUTF8 else { return nil }
        self.utf8 = utf8
    }

    package var json: JSON { .string(.secret(utf8)) }

    package init(json: JSON, _: Strictness) throws(JSONError) {
        guard case .string(let text) = json else { throw .expected("a string") }
        switch text {
        case .secret(let bytes): utf8 = bytes
        case .plain(let string): utf8 = SecretBytes(copying: string.utf8)
        case .base64(let bytes): utf8 = Base64.text(bytes)
        case .secretBase64(let bytes): utf8 = Base64.text(bytes)
        }
    }
}

/// Secret bytes travel as base64.
extension SecretBytes: JSONCodable {
    package var json: JSON { .string(.secretBase64(self)) }

    package init(json: JSON, _ strictness: Strictness) throws(JSONError) {
        guard let bytes = Base64.decode(try SecretText(json: json, strictness).utf8) else {
            throw .expected("standard, padded base64")
        }
        self = bytes
    }
}

/// Bytes that are not secret, which travel as base64.
package struct Bytes: JSONCodable, Sendable {
    package let array: [UInt8]

    package init(_ array: [UInt8]) { self.array = array }

    package var json: JSON { .string(.base64(array)) }

    package init(json: JSON, _ strictness: Strictness) throws(JSONError) {
        array = try SecretBytes(json: json, strictness).disclosed
    }
}

extension Array: JSONEncodable where Element: JSONEncodable {
    package var json: JSON { .array(map(\.json)) }
}

extension Array: JSONDecodable where Element: JSONDecodable {
    package init(json: JSON, _ strictness: Strictness) throws(JSONError) {
        guard case .array(let elements) = json else { throw .expected("an array") }
        self = try elements.map { element throws(JSONError) in try Element(json: element, strictness) }
    }
}

extension Dictionary: JSONEncodable where Key == String, Value: JSONEncodable {
    package var json: JSON { .object(sorted { $0.key < $1.key }.map { JSON.Member($0.key, $0.value.json) }) }
}

extension Dictionary: JSONDecodable where Key == String, Value: JSONDecodable {
    package init(json: JSON, _ strictness: Strictness) throws(JSONError) {
        guard case .object(let members) = json else { throw .expected("an object") }
        self = [:]
        for member in members { self[member.name] = try Value(json: member.value, strictness) }
    }
}
