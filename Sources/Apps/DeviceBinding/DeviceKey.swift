import KeystoreDeviceAuthn
import KeystoreJSON

/// An account's key on this device.
public struct DeviceKey: Codable, Hashable, Sendable {
    /// The `client_key_id`.
    public let id: String
    /// What lists of devices call this one.
    public let name: String
    /// What it asks of its user.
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
