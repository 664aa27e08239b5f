import KeystoreJSON
import KeystoreLease
import KeystorePOSIX
import KeystoreText

/// The block `session.whoami.tokenizer`: the JWTs that an admitted session can get.
struct Tokenizer: Sendable {
    struct Template: Sendable {
        /// As the file spells it. It is the tokens' audience.
        let name: String
        let seconds: Int
        let signer: WebKey
    }

    private static let longestSeconds: Int = 3600

    /// Of all templates, each once.
    private(set) var keys: [WebKey] = []
    /// By their names in lowercase.
    private var templates: [String: Template] = [:]

    init() {}

    init(_ node: YAMLNode) throws {
        let entries = try node.allowing(["templates"]).node(at: "templates")?.entries() ?? []
        guard entries.count <= Limits.tokenTemplates else {
            throw node.fault("these templates are past their limit of \(Limits.tokenTemplates)", "Have fewer.")
        }
        for (key, heading, value) in entries {
            guard key.isName(ofAtMost: 256) else {
                throw heading.fault("a template's name is one line of 1 to 256 bytes", "Choose another.")
            }
            let block = try value?.allowing(["ttl", "jwks_url"])
            guard let url = try block?.node(at: "jwks_url") else {
                throw heading.fault("this template has no jwks_url", "Add jwks_url: file:///PATH.")
            }
            let ttl = try block?.node(at: "ttl")
            if let ttl, try ttl.seconds() > Self.longestSeconds {
                throw ttl.fault("ttl is over 1h, and nothing ends a JWT early", "Shorten it.")
            }
            templates[key] = try Template(name: heading.text(), seconds: ttl?.seconds() ?? 60, signer: addKeys(at: url))
        }
    }

    subscript(name: String) -> Template? { templates[name.lowercased()] }

    /// Returns the first.
    private mutating func addKeys(at url: YAMLNode) throws -> WebKey {
        let scheme = "file://"
        guard try url.text().lowercased().hasPrefix(scheme) else {
            throw url.fault("jwks_url is not a file:// URL", "Put the keys in a file, and write file:///PATH.")
        }
        let path = try url.path(afterFirst: scheme.count)
        let nextStep = #"Make it with: jose jwk gen -s -i '{"alg":"ES256","kid":"1"}'"#
        let set: [WebKey]
        do {
            let json = try JSON(parsing: SecretFile.read(path).text(of: path), maxValues: 64 * Limits.tokenKeys)
            // Without -s, jose writes one key and no set around it.
            set = try [WebKey](json: json["keys"] ?? .array([json]), .ignoreUnknown)
        } catch let error as JSONError {
            throw url.fault("\(path) is no set of secret ES256 keys: \(error)", nextStep)
        } catch let error as SystemError {
            throw url.fault("\(error)", "Name a file that the server can read.")
        }
        guard let first = set.first, set.count <= Limits.tokenKeys else {
            throw url.fault("\(path) must have 1 to \(Limits.tokenKeys) keys", nextStep)
        }
        for key in set {
            let namesake = keys.first { $0.id == key.id }
            if let namesake, namesake.point != key.point {
                throw url.fault("two keys have the kid '\(key.id)'", "Give each its own.")
            }
            if namesake == nil { keys.append(key) }
        }
        return first
    }
}
