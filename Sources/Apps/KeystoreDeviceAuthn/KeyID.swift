import KeystoreCryptography
import KeystoreJSON
import KeystorePOSIX
import KeystoreText

/// A `client_key_id`: SHA-256 of a SubjectPublicKeyInfo, in lowercase hexadecimal.
package struct KeyID: Hashable, Sendable, JSONEncodable, CustomStringConvertible {
    package let text: String

    package init?(_ text: String) {
        guard let bytes = [UInt8](hex: text), bytes.count == HashFunction.sha256.size else { return nil }
        self.text = bytes.hex
    }

    package init(publicKey der: [UInt8]) throws(CryptographyError) { text = try HashFunction.sha256.hash(der).hex }

    /// As it enters a computation: its 64 characters, not the hash.
    var ascii: [UInt8] { Array(text.utf8) }

    package var json: JSON { text.json }
    package var description: String { text }
}

extension KeyID: JSONDecodable {
    package init(json: JSON, _ strictness: Strictness) throws(JSONError) {
        guard let id = KeyID(try String(json: json, strictness)) else {
            throw .expected("64 hexadecimal digits")
        }
        self = id
    }
}
