import KeystoreCryptography
import KeystorePOSIX
import SecretMemory

/// The root of a store's key hierarchy, and what is done with the keys derived from it.
struct DeviceKey: Sendable {
    private let authentication: SecretBytes
    private let encryption: SecretBytes
    private let binding: SecretBytes

    init(_ root: SecretBytes) throws(CryptographyError) {
        authentication = try HKDF.derive(from: root, label: "keystored/store/v1/authentication")
        encryption = try HKDF.derive(from: root, label: "keystored/store/v1/encryption")
        binding = try HKDF.derive(from: root, label: "keystored/store/v1/binding")
    }

    func tag(_ kind: String, _ fields: [UInt8]...) throws(CryptographyError) -> [UInt8] {
        try HMAC.tag(kind, fields, key: authentication)
    }

    /// A key that needs both `secret` and the device key.
    func bind(_ secret: SecretBytes, as purpose: String) throws(CryptographyError) -> SecretBytes {
        try HMAC.authenticate(SecretBytes(joining: Array(purpose.utf8) + [0], secret), key: binding)
    }

    /// `context` says what the secret is, and is needed again to unwrap it.
    func wrap(_ secret: SecretBytes, as context: String) throws(CryptographyError) -> [UInt8] {
        try AESGCM.wrap(secret, key: encryption, associatedData: Array(context.utf8))
    }

    func unwrap(_ wrapped: [UInt8], as context: String) throws(CryptographyError) -> SecretBytes {
        try AESGCM.unwrap(wrapped, key: encryption, associatedData: Array(context.utf8))
    }
}

extension HMAC {
    /// A MAC over `fields`. Each is preceded by its length, and `kind` keeps tags of different things apart.
    static func tag(_ kind: String, _ fields: [[UInt8]], key: SecretBytes) throws(CryptographyError) -> [UInt8] {
        let message = ([Array(kind.utf8)] + fields).flatMap { UInt64($0.count).bigEndianBytes + $0 }
        return try authenticate(message, key: key).disclosed
    }
}
