/// The scheme, host and port of an HTTP URL, spelled as browsers do.
package struct Origin: Equatable, Sendable, CustomStringConvertible {
    private let scheme: Substring
    /// A name, an IPv4 address, or an IPv6 one in brackets.
    private let host: Substring
    /// Nil for the scheme's own.
    private let port: UInt16?

    /// Nil unless the whole URL is one that can be sent: visible ASCII, with no user's name in it.
    package init?(_ url: String) {
        let parts = url.lowercased().split(separator: "/", maxSplits: 3, omittingEmptySubsequences: false)
        guard parts.count >= 3, ["http:", "https:"].contains(parts[0]), parts[1].isEmpty,
            url.utf8.allSatisfy({ (0x21...0x7E).contains($0) }), let host = Self.host(starting: parts[2])
        else { return nil }
        let scheme = parts[0].dropLast()
        let rest = parts[2][host.endIndex...]
        let port = rest.dropFirst().allSatisfy(\.isNumber) ? UInt16(rest.dropFirst()) : nil
        guard rest.isEmpty || (rest.first == ":" && port != nil) else { return nil }
        self.scheme = scheme
        self.host = host
        self.port = port == (scheme == "https" ? 443 : 80) ? nil : port
    }

    package var isEncrypted: Bool { scheme == "https" }

    /// Nobody on the network can read or change what it serves.
    package var isSecure: Bool { isEncrypted || isLoopback }

    var isLoopback: Bool { ["localhost", "127.0.0.1", "[::1]"].contains(host) }

    package var description: String { "\(scheme)://\(host)\(port.map { ":\($0)" } ?? "")" }

    private static func host(starting authority: Substring) -> Substring? {
        guard authority.first == "[" else {
            let name = authority.prefix { $0.isLetter || $0.isNumber || ".-_".contains($0) }
            return name.isEmpty ? nil : name
        }
        let address = authority.dropFirst().prefix { $0.isHexDigit || ":.".contains($0) }
        return !address.isEmpty && authority[address.endIndex...].first == "]" ? authority[...address.endIndex] : nil
    }
}
