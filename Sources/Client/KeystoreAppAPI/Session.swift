import KeystoreJSON
import KeystoreText
import SecretMemory

/// A sign-in, as the server describes it. Its token is `Account.token()`.
public struct Session: Codable, Sendable {
    /// The server's name for it. It is not the token, and is no secret.
    public let id: String
    /// `aal1` after a password; `aal2` after a device key or an invitation.
    public let assuranceLevel: String
    /// The id of the identity that signed in.
    public let identityID: String
    /// The identity's e-mail address, if its traits have one.
    public let identifier: String?
    /// Seconds since 1970.
    public let expiresAt: Int?
    /// When a factor was last proved, in seconds since 1970.
    public let authenticatedAt: Int?
    /// The server's whole object. A decoded session has none.
    package private(set) var json: JSON = .null

    private enum CodingKeys: String, CodingKey {
        case id, assuranceLevel, identityID, identifier, expiresAt, authenticatedAt
    }
}

extension Session: JSONCodable {
    package init(json: JSON, _: Strictness) throws(JSONError) {
        guard let id = json.text("id"), let level = json.text("authenticator_assurance_level"),
            let identity = json["identity"], let identityID = identity.text("id")
        else { throw .expected("a session with an id, an assurance level and an identity") }
        self.id = id
        assuranceLevel = level
        self.identityID = identityID
        identifier = identity["traits"]?.text("email")
        expiresAt = json.text("expires_at").flatMap(Timestamp.parse)
        authenticatedAt = json.text("authenticated_at").flatMap(Timestamp.parse)
        // A copy, because parsed strings keep their whole document from being wiped, and that holds the token.
        self.json = try JSON(parsing: json.serialized(), maxValues: .max)
    }
}

/// A one-time code with which a further device reaches `aal2`, and so may enrol.
public struct Invitation: Sendable {
    /// In ASCII.
    public let code: SecretBytes
    /// Seconds since 1970.
    public let expiresAt: Int?
}

extension Invitation: JSONObject, JSONEncodable {
    package init(from fields: inout Fields) throws(JSONError) {
        code = try fields.required("code", as: ServerToken.self).bytes
        expiresAt = try fields.optional("expires_at", as: String.self).flatMap(Timestamp.parse)
    }

    package var json: JSON { JSON(["code": SecretText(utf8: code), "expires_at": expiresAt.map(Timestamp.format)]) }
}

/// A token or a code from the server. It is checked once, so that it is safe in a header and on a terminal.
package struct ServerToken: JSONDecodable {
    private static let lengths: ClosedRange<Int> = 1...4096

    package let bytes: SecretBytes

    package init(json: JSON, _ strictness: Strictness) throws(JSONError) {
        bytes = try SecretText(json: json, strictness).utf8
        guard Self.lengths.contains(bytes.count), bytes.withUnsafeBytes({ $0.allSatisfy { $0 > 0x20 && $0 < 0x7F } })
        else { throw .expected("one word of printable ASCII") }
    }
}
