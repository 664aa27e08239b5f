import DBus
import KeystoreAPI
import KeystoreCryptography
import SecretMemory

/// A value, with the type that its owner gave it.
struct Content {
    let value: SecretBytes
    let type: String
}

/// How values travel between one client and a provider.
struct Session {
    static let plain: String = "plain"
    static let encrypted: String = "dh-ietf1024-sha256-aes128-cbc-pkcs7"

    let path: String
    /// Nil if they travel as they are.
    private var key: SecretBytes?

    init(plainAt path: String) { self.path = path }

    init(at path: String, agreedBy own: Oakley2Key, with peer: BusValue?) throws {
        self.path = path
        guard let value = peer?.bytes?.disclosed, let shared = try? own.agree(with: value) else {
            throw ServiceError(.invalidArguments, "The session's public value is not one of the group's.")
        }
        key = try HKDF.derive(from: shared, label: "", count: AESCBC.blockSize)
    }

    /// The API's structure `Secret`.
    func encode(_ content: Content) throws -> BusValue {
        let iv = try key == nil ? SecretBytes(copying: []) : Random.secret(AESCBC.blockSize)
        let value = try key.map { try AESCBC.encrypt(content.value, key: $0, iv: iv) } ?? content.value
        // Go programs such as gh add the character set, and libsecret takes nothing but the bare type for a password.
        let isPlain = ["utf8", "utf-8"].map { "text/plain;charset=\($0)" }.contains(
            content.type.lowercased().filter { $0 != " " })
        return .list([.path(path), .bytes(iv), .bytes(value), .string(isPlain ? Secret.plainText : content.type)])
    }

    func decode(_ secret: BusValue?) throws -> Content {
        guard let iv = secret?[1]?.bytes, let sent = secret?[2]?.bytes, let type = secret?[3]?.string,
            let value = key.map({ try? AESCBC.decrypt(sent, key: $0, iv: iv) }) ?? sent
        else { throw ServiceError(.invalidArguments, "The secret was not encrypted with its session's key.") }
        return Content(value: value, type: type.isEmpty ? Secret.plainText : type)
    }
}
