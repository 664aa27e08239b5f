internal import CKeystorePSL

/// Where git would send a credential: a scheme, a host and a port, in one spelling.
struct Origin: Equatable, CustomStringConvertible {
    private static let usualPorts: [String: UInt16] = ["http": 80, "https": 443]

    let scheme: String
    let host: String
    /// Nil only where none was named and the scheme has no usual one.
    let port: UInt16?

    /// `authority` is HOST or HOST:PORT. Nil for anything that two programs might read differently.
    init?(scheme: some Collection<UInt8>, authority: some Collection<UInt8>) {
        guard Self.consists(scheme, ofLettersDigitsAnd: "+-."), Self.consists(authority, ofLettersDigitsAnd: "-._:[]")
        else { return nil }
        let text = String(decoding: authority, as: UTF8.self).lowercased()
        self.scheme = String(decoding: scheme, as: UTF8.self).lowercased()
        if text.hasPrefix("["), let end = text.firstIndex(of: "]") {
            host = String(text[...end])
        } else {
            host = String(text.prefix { $0 != ":" })
            guard Self.consists(host.utf8, ofLettersDigitsAnd: "-._") else { return nil }
        }
        let rest = text.dropFirst(host.count)
        port = rest.isEmpty ? Self.usualPorts[self.scheme] : UInt16(rest.dropFirst())
        guard rest.isEmpty || (rest.hasPrefix(":") && port != nil) else { return nil }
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
    private var isName: Bool {
        let labels = host.split(separator: ".", omittingEmptySubsequences: false)
        return !host.hasPrefix("[") && !labels.contains("") && labels.last?.first?.isLetter == true
    }

    private static func consists(_ bytes: some Collection<UInt8>, ofLettersDigitsAnd others: String) -> Bool {
        !bytes.isEmpty && bytes.allSatisfy { $0.isLetterOrDigit || others.utf8.contains($0) }
    }
}

extension UInt8 {
    /// In ASCII.
    var isLetterOrDigit: Bool { (self | 0x20) &- 0x61 < 26 || self &- 0x30 < 10 }
}
