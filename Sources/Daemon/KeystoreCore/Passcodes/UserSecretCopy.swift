import KeystoreAPI
import KeystoreCryptography
import SecretMemory

/// The user secret, as the recovery code opens it.
struct UserSecretCopy: Sendable {
    private static let hpke: HPKE = HPKE(curve: .x25519, cipher: .aes256GCM, info: Array("keystored/recovery/v2".utf8))

    let sealed: [UInt8]
    /// The public half of the code's key, to which each new user secret is sealed. A code from format 1 has none: its
    /// copy is wrapped under the code itself, and so cannot be replaced without it.
    let recipient: [UInt8]?

    static func recipient(of code: RecoveryCode, _ deviceKey: DeviceKey) throws -> [UInt8] {
        try key(of: code, deviceKey).publicKey.point
    }

    func open(with code: RecoveryCode, of uid: UInt32, _ deviceKey: DeviceKey) throws -> UserSecret {
        let context = UserRecord.associatedData(uid)
        do {
            return UserSecret(
                bytes: try recipient == nil
                    ? AESGCM.unwrap(sealed, key: deviceKey.bind(code.symbols, as: "user"), associatedData: context)
                    : Self.hpke.open(
                        SecretBytes(copying: sealed), with: Self.key(of: code, deviceKey), associatedData: context))
        } catch CryptographyError.notAuthentic {
            throw KeystoreError.wrongRecoveryCode
        }
    }

    private static func key(of code: RecoveryCode, _ deviceKey: DeviceKey) throws -> PrivateKey {
        try PrivateKey(x25519: deviceKey.bind(code.symbols, as: "recovery"))
    }
}

extension UserSecretCopy {
    init(_ secret: UserSecret, of uid: UInt32, for recipient: [UInt8]) throws {
        let context = UserRecord.associatedData(uid)
        let key = try PublicKey(curve: .x25519, point: recipient)
        self.init(sealed: try Self.hpke.seal(secret.bytes, to: key, associatedData: context), recipient: recipient)
    }
}
