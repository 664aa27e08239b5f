import KeystoreAPI
import KeystoreCryptography
import KeystoreJSON
import SecretMemory

/// A user's part of the key hierarchy, as it is stored: the wrapped user secret, and the public halves of its classes.
struct UserRecord: Sendable {
    struct Passcode: Sendable {
        var guardRecord: GuardRecord
        let recovery: RecoveryCopy
        /// Nil unless the passcode is the login password.
        var login: LoginFollowing?
    }

    let uid: UInt32
    /// By the class's name.
    private let publicKeys: [String: Bytes]
    /// The user secret under the guard's strong secret, or without a passcode under the device key alone.
    private let secret: [UInt8]
    var passcode: Passcode?

    /// A user without a passcode.
    init(uid: UInt32, _ userSecret: UserSecret, deviceKey: DeviceKey) throws {
        self.uid = uid
        self.publicKeys = try userSecret.publicKeys
        self.secret = try deviceKey.wrap(userSecret.bytes, as: Self.context(uid))
    }

    /// A user with one.
    init(uid: UInt32, _ userSecret: UserSecret, passcode: Passcode, strong: SecretBytes, deviceKey: DeviceKey) throws {
        self.uid = uid
        self.publicKeys = try userSecret.publicKeys
        self.secret = try AESGCM.wrap(
            userSecret.bytes, key: deviceKey.bind(strong, as: "user"), associatedData: Self.associatedData(uid))
        self.passcode = passcode
    }

    func publicKey(of keyClass: KeyClass) throws -> PublicKey {
        try PublicKey(curve: .x25519, point: publicKeys[keyClass.rawValue]?.array ?? [])
    }

    /// Nil if the user has a passcode.
    func unprotectedSecret(_ deviceKey: DeviceKey) throws -> UserSecret? {
        passcode == nil ? UserSecret(bytes: try deviceKey.unwrap(secret, as: Self.context(uid))) : nil
    }

    func secret(strong: SecretBytes, _ deviceKey: DeviceKey) throws -> UserSecret {
        UserSecret(
            bytes: try AESGCM.unwrap(
                secret, key: deviceKey.bind(strong, as: "user"), associatedData: Self.associatedData(uid)))
    }

    /// Ties each copy of the user secret to its user.
    static func associatedData(_ uid: UInt32) -> [UInt8] { Array(context(uid).utf8) }

    private static func context(_ uid: UInt32) -> String { "user/\(uid)" }
}

extension UserRecord: JSONObject, JSONEncodable {
    init(from fields: inout Fields) throws(JSONError) {
        uid = UInt32(truncatingIfNeeded: try fields.required("uid", as: Int.self))
        publicKeys = try fields.required("classes")
        secret = try fields.required("secret", as: Bytes.self).array
        if let guardRecord = try fields.optional("guard", as: GuardRecord.self) {
            passcode = Passcode(
                guardRecord: guardRecord,
                recovery: RecoveryCopy(
                    sealed: try fields.required("recovery", as: Bytes.self).array,
                    recipient: try fields.optional("recoveryKey", as: Bytes.self)?.array),
                login: try fields.optional("login"))
        }
    }

    var json: JSON {
        JSON([
            "uid": Int(uid), "classes": publicKeys, "secret": Bytes(secret), "guard": passcode?.guardRecord,
            "recovery": passcode.map { Bytes($0.recovery.sealed) },
            "recoveryKey": passcode?.recovery.recipient.map(Bytes.init), "login": passcode?.login,
        ])
    }
}
