import KeystoreJSON

/// What a device key asks of its user. It is fixed at enrolment.
@nonexhaustive
public enum UserVerification: String, CaseIterable, Codable, Sendable {
    /// Nothing. Such a key is only ever a second factor.
    case none
    /// The device checks the user at each use, by default by a fingerprint.
    case platform
    /// A PIN that only the server can check.
    case pin
}

extension UserVerification: JSONCodable {
    package var json: JSON { rawValue.json }

    package init(json: JSON, _ strictness: Strictness) throws(JSONError) {
        guard let level = try Self(rawValue: String(json: json, strictness)) else {
            throw .expected("none, platform or pin")
        }
        self = level
    }
}
