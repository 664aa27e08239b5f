import Glibc
import KeystoreJSON
import KeystorePEM
import KeystorePOSIX
import KeystoreText
import KeystoreWebClient
import SecretMemory

/// Where an account signs in, and how that server is recognised.
struct Server: Equatable {
    /// The origin and any path before the routes, with no slash at the end.
    let url: String
    let origin: KeystoreWebClient.Origin
    private(set) var caFile: String?
    private(set) var pinnedKey: String?

    init(url text: String) throws(DeviceBindingError) {
        let text = text.withoutSurroundingBlanks
        guard let origin = KeystoreWebClient.Origin(text),
            !text.contains(where: { "?#".contains($0) })
        else { throw .invalidArgument(reason: "the server's address must read like https://login.example.org") }
        guard origin.isSecure else {
            throw .invalidArgument(reason: "\(origin) is plain HTTP, which is refused except on loopback; use https")
        }
        self.origin = origin
        url = ([origin.description] + text.split(separator: "/").dropFirst(2).map(String.init)).joined(separator: "/")
    }

    /// Nil keeps what is pinned, and an empty text drops it.
    mutating func pin(caFile file: String?, key: String?) throws(DeviceBindingError) {
        if let file { caFile = file.isEmpty ? nil : try Self.absolute(file) }
        if let key = key?.withoutSurroundingBlanks { pinnedKey = key.isEmpty ? nil : try Self.checked(key) }
    }

    /// What `caFile` holds now.
    func authorities() throws(DeviceBindingError) -> SecretBytes? {
        guard let caFile else { return nil }
        let file: SecretBytes
        do {
            file = try SecretBytes(readingToEndOf: Descriptor(opening: caFile), limit: PEM.sizeLimit)
        } catch {
            throw .untrusted(server: url, reason: error.description)
        }
        guard let text = PEM.normalized(["CERTIFICATE", "TRUSTED CERTIFICATE"], in: file) else {
            throw .untrusted(server: url, reason: "\(caFile) holds no certificate in PEM, or a damaged one")
        }
        return text
    }

    /// The path is remembered, and later commands run in other folders. Links stay, since renewals move them.
    private static func absolute(_ path: String) throws(DeviceBindingError) -> String {
        guard !path.hasPrefix("/") else { return path }
        guard let folder = getcwd(nil, 0) else {
            throw .system(reason: SystemError("find the current folder").description)
        }
        defer { free(folder) }
        return "\(String(cString: folder))/\(path)"
    }

    private static func checked(_ key: String) throws(DeviceBindingError) -> String {
        let prefix = "sha256//"
        guard key.lowercased().hasPrefix(prefix), Base64.decode(Array(key.utf8.dropFirst(prefix.count)))?.count == 32
        else { throw .invalidArgument(reason: "a pinned key reads sha256//BASE64, the hash of a SubjectPublicKeyInfo") }
        return prefix + key.dropFirst(prefix.count)
    }
}

extension Server: JSONObject, JSONEncodable {
    init(from fields: inout Fields) throws(JSONError) {
        let url: String = try fields.required("url")
        guard let server = try? Server(url: url) else {
            throw .field(path: "url", problem: "must be an https or a loopback address")
        }
        self = server
        caFile = try fields.optional("caFile")
        pinnedKey = try fields.optional("pinnedKey")
    }

    var json: JSON { JSON(["url": url, "caFile": caFile, "pinnedKey": pinnedKey]) }
}
