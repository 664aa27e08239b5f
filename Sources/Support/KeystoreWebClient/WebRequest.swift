import KeystorePOSIX
import SecretMemory

/// One HTTP exchange, on a connection of its own. Plain HTTP goes only to loopback, and no redirect is followed.
/// Beyond loopback it goes through the proxy that `https_proxy` or `all_proxy` names, unless `no_proxy` exempts it.
package struct WebRequest: Sendable {
    package let method: String
    package let url: String
    package var headers: [(name: String, value: SecretBytes)] = []
    package var body: SecretBytes?
    /// For the whole exchange.
    package var seconds: Int = 20
    /// The most bytes that the reply's body may have.
    package var responseLimit: Int = 1 << 20
    /// The only authorities to trust, in place of the system's, as PEM.
    package var authorities: SecretBytes?
    /// `sha256//BASE64` of the server's SubjectPublicKeyInfo. The certificate is checked as well.
    package var pinnedKey: String?

    package init(_ method: String, _ url: String) {
        self.method = method
        self.url = url
    }

    /// Blocks until the reply is there. Any status is a reply.
    ///
    /// A cancellation reads as a failure of the network, so check for one before believing that.
    package func send() throws(WebError) -> WebResponse {
        try Transfer().perform(self, to: checkedOrigin())
    }

    private func checkedOrigin() throws(WebError) -> Origin {
        guard let origin = Origin(url) else { throw .notAllowed("the address is not an http or https URL") }
        guard origin.isSecure else { throw .notAllowed("\(origin) is plain HTTP beyond loopback") }
        guard origin.isEncrypted || (authorities == nil && pinnedKey == nil) else {
            throw .notAllowed("\(origin) is plain HTTP, for which no CA or key can be pinned")
        }
        // libcurl takes any other text for a file name.
        guard pinnedKey?.hasPrefix("sha256//") ?? true else { throw .notAllowed("a pinned key reads sha256//BASE64") }
        guard Self.isWord(method), headers.allSatisfy({ Self.isWord($0.name) && Self.isOneLine($0.value) }) else {
            throw .notAllowed("a header or the method holds a character that HTTP does not allow there")
        }
        return origin
    }

    private static func isWord(_ text: String) -> Bool {
        !text.isEmpty && text.allSatisfy { $0.isASCII && ($0.isLetter || $0.isNumber || $0 == "-") }
    }

    private static func isOneLine(_ value: SecretBytes) -> Bool {
        value.withBytes { $0.allSatisfy { $0 >= 0x20 && $0 != 0x7F } }
    }
}

package struct WebResponse: Sendable {
    package let status: Int
    package let body: SecretBytes
    /// The seconds that `Retry-After` asks for.
    package let retryAfter: Int?
}
