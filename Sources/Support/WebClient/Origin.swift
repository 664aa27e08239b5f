/// The scheme, host and port of an HTTP URL, spelled as browsers do.
package struct Origin: Equatable, Sendable, CustomStringConvertible {
    private let scheme: Substring
    /// The host, and the port unless it is the scheme's own.
    private let authority: Substring

    /// Nil unless the whole URL is one that can be sent: visible ASCII, with no user's name in it.
    package init?(_ url: String) {
        let parts: [Substring] = url.lowercased().split(separator: "/", maxSplits: 3, omittingEmptySubsequences: false)
        guard parts.count >= 3, ["http:", "https:"].contains(parts[0]), parts[1].isEmpty, !parts[2].isEmpty,
            url.utf8.allSatisfy({ (0x21...0x7E).contains($0) }),
            parts[2].allSatisfy({ $0.isASCII && ($0.isLetter || $0.isNumber || ".-_:[]".contains($0)) })
        else { return nil }
        scheme = parts[0].dropLast()
        let usualPort: String = scheme == "https" ? ":443" : ":80"
        authority = parts[2].dropLast(parts[2].hasSuffix(usualPort) ? usualPort.count : 0)
    }

    package var isEncrypted: Bool { scheme == "https" }

    /// Nobody on the network can read or change what it serves.
    package var isSecure: Bool { isEncrypted || isLoopback }

    var isLoopback: Bool {
        ["localhost", "127.0.0.1", "[::1]"].contains { authority == $0 || authority.hasPrefix($0 + ":") }
    }

    package var description: String { "\(scheme)://\(authority)" }
}
