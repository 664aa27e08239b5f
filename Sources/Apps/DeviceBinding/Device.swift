import KeystoreDeviceAuthn
import KeystoreJSON
import KeystoreText

/// One of an identity's keys, as the server lists it.
public struct Device: Hashable, Sendable {
    /// The `client_key_id`.
    public let id: String
    public let name: String
    /// Nil for a level that this release does not know.
    public let verification: UserVerification?
    /// The server's word, such as `locked`.
    public let state: String?
    /// Seconds since 1970.
    public let createdAt: Int?
    /// Whether it is the key of the account that asked.
    public internal(set) var isThisDevice: Bool = false

    init?(node: JSON) {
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

/// An account's key on this device.
public struct DeviceKey: Hashable, Sendable {
    /// The `client_key_id`.
    public let id: String
    public let name: String
    public let verification: UserVerification
    /// It was enrolled with `Enrollment.insecureAllowSoftware`, so its PIN secret may be sealed outside a TPM.
    public let allowsSoftware: Bool

    init(_ record: KeyRecord) {
        id = record.id.text
        name = record.name
        verification = record.verification
        allowsSoftware = record.allowsSoftware
    }
}

extension DeviceKey: JSONEncodable {
    package var json: JSON { JSON(["client_key_id": id, "device_name": name, "user_verification": verification]) }
}
