import KeystoreAPI
import KeystoreJSON

/// A relying party's origin. Each has an attestation key of its own, so that key does not link an owner across them.
package struct Scope: Sendable, CustomStringConvertible {
    package let description: String
}

extension Scope: JSONDecodable {
    package init(json: JSON, _ strictness: Strictness) throws(JSONError) {
        description = try String(json: json, strictness)
        guard (1...Limits.scope).contains(description.utf8.count),
            description.utf8.allSatisfy({ $0 > 0x20 && $0 < 0x7F })
        else {
            throw .expected("an origin such as https://login.example.org, in up to \(Limits.scope) ASCII characters")
        }
    }
}
