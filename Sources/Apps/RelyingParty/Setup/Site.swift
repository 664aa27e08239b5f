import KeystoreWebClient

/// How one listener is reached: `serve.public` or `serve.admin`.
struct Site: Sendable, Equatable {
    struct TLS: Sendable, Equatable {
        let certificateFile: String
        let keyFile: String
    }

    /// Without a final slash.
    private(set) var baseURL: String?
    private(set) var tls: TLS?

    init() {}

    init(_ node: YAMLNode?) throws(SetupError) {
        if let url = try node?.node(at: "base_url") {
            var text = try url.text()
            guard Origin(text) != nil, !text.contains(where: { "?#<>".contains($0) }) else {
                throw url.fault("base_url is not an http or https URL", "Write it like https://login.example.org/.")
            }
            while text.last == "/" { text.removeLast() }
            baseURL = text
        }
        guard let block = try node?.node(at: "tls")?.allowing(["cert", "key"]) else { return }
        guard let certificate = try block.node(at: "cert")?.allowing(["path"]).node(at: "path"),
            let key = try block.node(at: "key")?.allowing(["path"]).node(at: "path")
        else { throw block.fault("tls needs cert.path and key.path", "Name a PEM file in each.") }
        tls = try TLS(certificateFile: certificate.path(), keyFile: key.path())
    }

    /// Either here, or by a proxy in front.
    var isEncrypted: Bool { tls != nil || baseURL.flatMap(Origin.init)?.isEncrypted == true }
}
