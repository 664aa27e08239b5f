import KeystoreAPI
import KeystoreCryptography
import KeystorePOSIX
import KeystoreText
import SecretMemory

/// The keys with which sandboxed apps encrypt their own secrets. They lie outside `desktop/`, where no item can name them.
extension Keyring {
    static let portalPrefix: String = "portal/"
    /// The attribute by which gnome-keyring finds such a key.
    static let appID: String = "app_id"
    private static let portalKeySize: Int = 64

    /// An id that fits no name is hashed. No app's id has a colon.
    static func portalName(of app: String) throws -> String {
        let fits = (portalPrefix + app).utf8.count <= Limits.alias && app.printable == app && !app.contains(":")
        return portalPrefix + (fits ? app : "sha256:" + (try HashFunction.sha256.hash(Array(app.utf8)).hex))
    }

    /// It is made once, and only if the daemon says that there is none.
    func portalKey(of app: String) throws -> SecretBytes {
        let name = try Self.portalName(of: app)
        if try stored.describe(name) == nil {
            let key = SecretChange(
                value: try Random.secret(Self.portalKeySize), attributes: SecretAttributes([Self.appID: app]),
                contentType: "application/octet-stream")
            try stored.set(name, key, policy: policy, expect: .absent)
        }
        return try stored.get(name).value
    }
}
