import KeystoreJSON
import KeystoreText

/// One of an identity's keys, as the server lists it.
public struct Device: Codable, Hashable, Sendable {
    /// The `client_key_id`.
    public let id: String
    /// The name under which it was enrolled.
    public let name: String
    /// Nil for a level that this release does not know.
    public let verification: UserVerification?
    /// The server's word, such as `locked`.
    public let state: String?
    /// Seconds since 1970.
    public let createdAt: Int?
    /// Whether it is the key of the account that asked.
    public package(set) var isThisDevice: Bool = false

    package init?(node: JSON) {
        guard let id = node["attributes"]?.text("value") else { return nil }
        let context = node["meta"]?["label"]?["context"] ?? .null
        self.id = id
        name = context.text("device_name") ?? ""
        verification = context.text("user_verification").flatMap(UserVerification.init(rawValue:))
        state = context.text("state")
        createdAt = context.text("created_at").flatMap(Timestamp.parse)
    }
}

extension Device: JSONEncodable {
    package var json: JSON {
        JSON([
            "client_key_id": id, "device_name": name, "created_at": createdAt.map(Timestamp.format), "state": state,
            "user_verification": verification, "this_device": isThisDevice,
        ])
    }
}
