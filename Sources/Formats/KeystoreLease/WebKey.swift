import KeystoreCryptography
import KeystoreJSON
import KeystoreText
import SecretMemory

/// A secret JSON Web Key (RFC 7517) that signs JWTs with ES256.
package struct WebKey: Sendable {
    /// Its `kid`.
    package let id: String
    private let key: PrivateKey

    package var point: [UInt8] { key.publicKey.point }

    /// The JWK that verifiers get.
    package var publicHalf: JSON {
        let (x, y) = key.publicKey.coordinates
        return JSON([
            "kty": "EC", "crv": "P-256", "alg": "ES256", "use": "sig", "kid": id,
            "x": SecretText(utf8: Base64URL.encode(x)), "y": SecretText(utf8: Base64URL.encode(y)),
        ])
    }

    package func token(_ claims: JSON) throws -> SecretBytes {
        try Statement.compact(claims, header: JSON(["alg": "ES256", "typ": "JWT", "kid": id]), with: key)
    }
}

extension WebKey: JSONObject {
    package init(from fields: inout Fields) throws(JSONError) {
        func number(_ name: String) throws(JSONError) -> SecretBytes {
            guard let bytes = Base64URL.decode(try fields.required(name, as: SecretText.self).utf8), bytes.count == 32
            else { throw .field(path: name, problem: "must be 32 bytes in base64url") }
            return bytes
        }
        for (name, only, isRequired) in [
            ("kty", "EC", true), ("crv", "P-256", true), ("alg", "ES256", false), ("use", "sig", false),
        ] {
            guard try fields.optional(name) ?? (isRequired ? "" : only) == only else {
                throw .field(path: name, problem: "must be \(only)")
            }
        }
        guard try fields.optional("key_ops", as: [String].self)?.contains("sign") ?? true else {
            throw .field(path: "key_ops", problem: "must include sign")
        }
        id = try fields.required("kid")
        guard (1...256).contains(id.utf8.count) else { throw .field(path: "kid", problem: "must have 1 to 256 bytes") }
        let point = try [4] + number("x").disclosed + number("y").disclosed
        let scalar = try number("d")
        guard let key = try? PrivateKey(checking: scalar, against: PublicKey(curve: .p256, point: point)) else {
            throw .field(path: "d", problem: "is not the private half of x and y")
        }
        self.key = key
    }
}
