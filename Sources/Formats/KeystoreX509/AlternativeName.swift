import Glibc
import KeystoreCryptography
import KeystorePOSIX
import KeystoreText

/// The kinds of subject alternative name that a request can ask for, by their tags in RFC 5280.
package enum AlternativeName: Int, CaseIterable {
    case dns = 2
    case ip = 7
    case email = 1

    /// The GeneralName. Nil if the text is not a name of this kind.
    package func encode(_ text: String) -> [UInt8]? { content(of: text).map { DER.implicit(rawValue, primitive: $0) } }

    package static func texts(in certificate: Certificate) -> [String] {
        certificate.alternativeNames.map { name in
            switch name.tag {
            case .context(dns.rawValue), .context(email.rawValue), .context(uriTag): name.text
            case .context(ip.rawValue): text(ofAddress: Array(name.content))
            default: "(another kind of name)"
            }
        }
    }

    private static let uriTag: Int = 6

    private func content(of text: String) -> [UInt8]? {
        switch self {
        case .dns:
            let host = String(text.dropFirst(text.hasPrefix("*.") ? 2 : 0))
            return Self.isHost(host) ? Array(text.lowercased().utf8) : nil
        case .ip:
            var address = [UInt8](repeating: 0, count: 16)
            if inet_pton(AF_INET, text, &address) == 1 { return Array(address[..<4]) }
            return inet_pton(AF_INET6, text, &address) == 1 ? address : nil
        case .email:
            let parts = text.split(separator: "@", omittingEmptySubsequences: false)
            guard parts.count == 2, !parts[0].isEmpty, parts[0].utf8.allSatisfy({ $0 > 0x20 && $0 < 0x7F }),
                Self.isHost(String(parts[1]))
            else { return nil }
            return Array(text.utf8)
        }
    }

    private static func isHost(_ text: String) -> Bool {
        let labels = text.split(separator: ".", omittingEmptySubsequences: false)
        return text.count <= 253 && labels.last?.allSatisfy(\.isNumber) == false
            && labels.allSatisfy { label in
                (1...63).contains(label.count) && label.first != "-" && label.last != "-"
                    && label.allSatisfy { $0.isASCII && ($0.isLetter || $0.isNumber || $0 == "-" || $0 == "_") }
            }
    }

    private static func text(ofAddress address: [UInt8]) -> String {
        var text = [CChar](repeating: 0, count: Int(INET6_ADDRSTRLEN))
        guard let family = [4: AF_INET, 16: AF_INET6][address.count],
            inet_ntop(family, address, &text, socklen_t(text.count)) != nil
        else { return address.hex }
        return String(decoding: text.prefix { $0 != 0 }.map(UInt8.init(bitPattern:)), as: UTF8.self)
    }
}
