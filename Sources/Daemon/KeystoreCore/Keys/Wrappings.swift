import KeystoreAPI
import KeystoreCryptography
import SecretMemory

/// The layers round a key's secret, from the inside out: its PIN, the class `passcode`, the class of its accessibility,
/// and the device key. A key has the last always and the others as its policy says, so it needs all of its gates.
extension KeyFacts {
    /// Ties each layer to this key.
    var context: [UInt8] { Array(contextName.utf8) }

    private var contextName: String { "key/\(id)" }

    /// From the inside out.
    var classes: [KeyClass] { (policy.isInPasscodeClass ? [.passcode] : []) + (policy.lockClass.map { [$0] } ?? []) }

    /// `strong` is what the PIN's guard releases.
    func addingPinLayer(to secret: SecretBytes, strong: SecretBytes) throws -> SecretBytes {
        SecretBytes(copying: try AESGCM.wrap(secret, key: strong, associatedData: context))
    }

    func removingPinLayer(from secret: SecretBytes, strong: SecretBytes?) throws -> SecretBytes {
        try strong.map { try AESGCM.unwrap(secret, key: $0, associatedData: context) } ?? secret
    }

    /// `user` is needed for a key that is in a class.
    func addingOuterLayers(to secret: SecretBytes, deviceKey: DeviceKey, user: UserRecord?) throws -> [UInt8] {
        let sealed: SecretBytes = try classes.reduce(secret) { inner, keyClass in
            guard let user else { throw CryptographyError.invalidKey }
            return try keyClass.seal(inner, of: self, to: user)
        }
        return try deviceKey.wrap(sealed, as: contextName)
    }

    func removingOuterLayers(from secret: [UInt8], deviceKey: DeviceKey, key: (KeyClass) throws -> PrivateKey) throws
        -> SecretBytes
    {
        try classes.reversed().reduce(deviceKey.unwrap(secret, as: contextName)) {
            try $1.open($0, of: self, with: key($1))
        }
    }
}
