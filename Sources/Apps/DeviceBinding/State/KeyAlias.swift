import KeystoreCryptography
import KeystoreJSON
import KeystoreText

/// The name of a keystore key that an account made.
///
/// The prefix keeps it from the SSH agent and the PKCS#11 module, which sign anything. It also keeps an edited state
/// file from having another program's key used or deleted.
struct KeyAlias: Hashable {
    enum Role: String { case session, sign, pin }

    private static let prefix: String = "devicebind/"

    let text: String

    /// Random, so that no two state folders, and no two attempts, share a key.
    init(account: String, role: Role) throws(CryptographyError) {
        text = "\(Self.prefix)\(account)/\(role.rawValue)-\(try Random.bytes(8).hex)"
    }
}

extension KeyAlias: JSONCodable {
    init(json: JSON, _ strictness: Strictness) throws(JSONError) {
        text = try String(json: json, strictness)
        guard text.utf8.starts(with: Self.prefix.utf8) else { throw .expected("an alias under \(Self.prefix)") }
    }

    var json: JSON { text.json }
}
