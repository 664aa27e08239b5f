internal import CKeystorePSL
import KeystoreText

/// Where git would send a credential: a scheme, a host and a port, in one spelling.
struct Origin: Equatable, CustomStringConvertible {
    private static let usualPorts: [String: UInt16] = ["http": 80, "https": 443]

    let scheme: String
    /// Percent-encoded, so that a host beyond ASCII equals only its own bytes, and looks like no other. It may be empty.
    let host: String
    /// Nil where none was named and the scheme has no usual one, or where the host's end cannot be told.
    let port: UInt16?

    /// `authority` is HOST or HOST:PORT. Anything else is all host, and so matches only itself. Nil for a bad scheme.
    init?(scheme: some Collection<UInt8>, authority: some Collection<UInt8>) {
        guard Self.consists(scheme, ofLettersDigitsAnd: "+-.") else { return nil }
        self.scheme = String(decoding: scheme, as: UTF8.self).lowercased()
        let text = Array(authority).percentEncoded(sparing: "-._:[]").lowercased()
        let end = text.hasPrefix("[") ? text.firstIndex(of: "]").map(text.index(after:)) : text.firstIndex(of: ":")
        let name = text[..<(end ?? text.endIndex)]
        let rest = text[name.endIndex...]
        let number = rest.hasPrefix(":") && !rest.hasPrefix(":-") ? UInt16(rest.dropFirst()) : nil
        let isClear = (end != nil || !text.hasPrefix("[")) && (rest.isEmpty || rest == ":" || number != nil)
        host = isClear ? String(name) : text
        port = isClear ? number ?? Self.usualPorts[self.scheme] : nil
    }

    var authority: String { host + (port.map { ":\($0)" } ?? "") }
    var description: String { "\(scheme)://\(authority)" }

    /// Whether the two differ at most in their hosts, and those have one registrant by the Public Suffix List.
    func sharesDomain(with other: Origin) -> Bool {
        guard scheme == other.scheme, port == other.port, isName, other.isName,
            let list = psl_latest(nil)
        else { return false }
        defer { psl_free(list) }
        let domains = [host, other.host].map { host in
            host.withCString { psl_registrable_domain(list, $0).map { String(cString: $0) } }
        }
        return domains[0] != nil && domains[0] == domains[1]
    }

    /// The list would take an address's last two numbers for a domain, and finds no suffix before a final dot.
    /// Beyond ASCII, other characters can stand for a dot.
    private var isName: Bool {
        let labels = host.split(separator: ".", omittingEmptySubsequences: false)
        return labels.allSatisfy { Self.consists($0.utf8, ofLettersDigitsAnd: "-_") }
            && labels.last?.first?.isLetter == true
    }

    private static func consists(_ bytes: some Collection<UInt8>, ofLettersDigitsAnd others: String) -> Bool {
        !bytes.isEmpty && bytes.allSatisfy { $0.isLetterOrDigit || others.utf8.contains($0) }
    }
}
