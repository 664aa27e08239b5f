import KeystoreAPI
import KeystoreCryptography
import KeystoreJSON
import SecretMemory

/// A user's part of the key hierarchy, as it is stored: the wrapped user secret, and the public halves of its classes.
struct UserRecord: Sendable {
    struct Passcode: Sendable {
        var guardRecord: GuardRecord
        let recovery: UserSecretCopy
        /// Nil unless the passcode is the login password.
        var login: LoginFollowing?
    }

    /// What is kept of a recovery code that opens kits. It lies here so that an older one cannot come back by itself.
    struct Kit: Equatable, Sendable {
        /// It outlasts each code.
        let id: [UInt8]
        let recipient: [UInt8]
        /// Under the device key.
        fileprivate let authentication: [UInt8]
    }

    let uid: UInt32
    /// By the class's name.
    private let publicKeys: [String: Bytes]
    /// The user secret under the guard's strong secret, or without a passcode under the device key alone.
    private let secret: [UInt8]
    var passcode: Passcode?
    private(set) var kit: Kit?

    /// A user without a passcode.
    init(uid: UInt32, _ userSecret: UserSecret, deviceKey: DeviceKey) throws {
        self.uid = uid
        self.publicKeys = try userSecret.publicKeys
        self.secret = try deviceKey.wrap(userSecret.bytes, as: Self.context(uid))
    }

    /// The same user, with a passcode.
    init(_ old: UserRecord, _ userSecret: UserSecret, passcode: Passcode, strong: SecretBytes, deviceKey: DeviceKey)
        throws
    {
        self.uid = old.uid
        self.kit = old.kit
        self.publicKeys = try userSecret.publicKeys
        self.secret = try AESGCM.wrap(
            userSecret.bytes, key: deviceKey.bind(strong, as: "user"), associatedData: Self.associatedData(uid))
        self.passcode = passcode
    }

    mutating func adopt(_ code: RecoveryCode, _ deviceKey: DeviceKey) throws {
        let key = try KitOpener(code).key
        kit = try Kit(
            id: kit?.id ?? Random.bytes(16), recipient: key.recipient.point,
            authentication: deviceKey.wrap(key.authentication, as: "kit/\(uid)"))
    }

    func kitKey(_ deviceKey: DeviceKey) throws -> KitKey? {
        try kit.map {
            try KitKey(
                recipient: PublicKey(curve: .x25519, point: $0.recipient),
                authentication: deviceKey.unwrap($0.authentication, as: "kit/\(uid)"))
        }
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
        kit = try fields.optional("kit")
        if let guardRecord = try fields.optional("guard", as: GuardRecord.self) {
            passcode = Passcode(
                guardRecord: guardRecord,
                recovery: UserSecretCopy(
                    sealed: try fields.required("recovery", as: Bytes.self).array,
                    recipient: try fields.optional("recoveryKey", as: Bytes.self)?.array),
                login: try fields.optional("login"))
        }
    }

    var json: JSON {
        JSON([
            "uid": Int(uid), "classes": publicKeys, "secret": Bytes(secret), "guard": passcode?.guardRecord,
            "recovery": passcode.map { Bytes($0.recovery.sealed) },
            "recoveryKey": passcode?.recovery.recipient.map(Bytes.init), "login": passcode?.login, "kit": kit,
        ])
    }
}

extension UserRecord.Kit: JSONObject, JSONEncodable {
    init(from fields: inout Fields) throws(JSONError) {
        id = try fields.required("id", as: Bytes.self).array
        recipient = try fields.required("recipient", as: Bytes.self).array
        authentication = try fields.required("authentication", as: Bytes.self).array
    }

    var json: JSON { JSON(["id": Bytes(id), "recipient": Bytes(recipient), "authentication": Bytes(authentication)]) }
}
