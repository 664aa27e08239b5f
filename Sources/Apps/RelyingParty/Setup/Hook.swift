import KeystoreCryptography
import KeystorePOSIX
import KeystoreText
import KeystoreWebClient
import SecretMemory

/// What can happen to a key.
enum KeyEvent: String, CaseIterable, Sendable {
    case enrolled, rotated, locked, removed
}

/// A URL that hears of key events.
struct Hook: Sendable {
    let url: String
    /// All of the URL that may be logged, since the rest often holds a token.
    let origin: Origin
    /// Stands for the URL in the database, for the same reason.
    let id: String
    let events: [KeyEvent]
    let secret: SecretBytes?

    init(_ node: YAMLNode) throws {
        let block = try node.allowing(["url", "events", "secret_file"])
        url = try block.node(at: "url")?.text() ?? ""
        guard let origin = Origin(url), origin.isSecure else {
            throw node.fault("a hook needs a url with https, or on loopback", "Write url: https://HOST/PATH, in ASCII.")
        }
        self.origin = origin
        id = try HashFunction.sha256.hash(Array(url.utf8)).hex
        events =
            try block.node(at: "events")?.items().compactMap {
                KeyEvent(rawValue: try $0.word(among: KeyEvent.allCases.map(\.rawValue)))
            } ?? KeyEvent.allCases
        secret = try block.node(at: "secret_file").map { try SecretFile.token(in: $0.path()) }
    }
}
