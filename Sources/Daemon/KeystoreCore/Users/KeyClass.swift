import KeystoreCryptography
import KeystoreJSON
import KeystorePOSIX
import SecretMemory

/// A set of records that open and close together. Each class of each user is an X25519 pair: anyone can seal a key to it,
/// so making a key needs no unlock, and only its private half opens one.
enum KeyClass: String, CaseIterable, Sendable {
    /// Its private half is in memory from the first unlock on.
    case afterFirstUnlock
    /// In memory only while the user is unlocked.
    case whenUnlocked
    /// Derived when a prompt is answered, and wiped once that one key is open.
    case passcode

    private var hpke: HPKE {
        HPKE(curve: .x25519, cipher: .aes256GCM, info: Array("keystored/class/v1/\(rawValue)".utf8))
    }

    func seal(_ secret: some ByteSource, context: [UInt8], to user: UserRecord) throws -> SecretBytes {
        SecretBytes(copying: try hpke.seal(secret, to: user.publicKey(of: self), associatedData: context))
    }

    func open(_ sealed: SecretBytes, context: [UInt8], with key: PrivateKey) throws -> SecretBytes {
        try hpke.open(sealed, with: key, associatedData: context)
    }
}

/// The root of a user's classes.
struct UserSecret: Sendable {
    let bytes: SecretBytes

    static func random() throws -> UserSecret { UserSecret(bytes: try Random.secret(32)) }

    func key(of keyClass: KeyClass) throws -> PrivateKey {
        try PrivateKey(x25519: HKDF.derive(from: bytes, label: "keystored/class-key/v1/\(keyClass.rawValue)"))
    }

    var publicKeys: [String: Bytes] {
        get throws {
            try KeyClass.allCases.reduce(into: [:]) { $0[$1.rawValue] = Bytes(try key(of: $1).publicKey.point) }
        }
    }
}
