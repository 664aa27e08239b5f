import Glibc

/// An IPv6 address, or an IPv4 one in its mapped form.
struct IPAddress: Hashable, Sendable, CustomStringConvertible {
    private static let mappedPrefix: [UInt8] = Array(repeating: 0, count: 10) + [0xFF, 0xFF]

    private let bytes: [UInt8]
    fileprivate let number: UInt128

    private init(bytes: [UInt8]) {
        self.bytes = bytes.count == 4 ? Self.mappedPrefix + bytes : bytes
        number = self.bytes.reduce(0) { $0 << 8 | UInt128($1) }
    }

    init?(_ text: String) {
        var bytes = [UInt8](repeating: 0, count: text.contains(":") ? 16 : 4)
        guard inet_pton(bytes.count == 4 ? AF_INET : AF_INET6, text, &bytes) == 1 else { return nil }
        self.init(bytes: bytes)
    }

    /// An entry of `X-Forwarded-For`, where proxies add a port, brackets, a zone or quotation marks.
    init?(forwarded entry: String) {
        let host = entry.drop { "\"[".contains($0) }.prefix { !"\"]%".contains($0) }
        let beforePort = host.lastIndex(of: ":").flatMap { UInt16(host[$0...].dropFirst()) == nil ? nil : host[..<$0] }
        guard let address = IPAddress(String(host)) ?? beforePort.flatMap({ IPAddress(String($0)) }) else { return nil }
        self = address
    }

    /// Reads a `sockaddr` of either family.
    init?(socketAddress: UnsafeRawPointer) {
        switch Int32(socketAddress.loadUnaligned(as: sa_family_t.self)) {
        case AF_INET:
            self.init(
                bytes: withUnsafeBytes(of: socketAddress.loadUnaligned(as: sockaddr_in.self).sin_addr, Array.init))
        case AF_INET6:
            self.init(
                bytes: withUnsafeBytes(of: socketAddress.loadUnaligned(as: sockaddr_in6.self).sin6_addr, Array.init))
        default: return nil
        }
    }

    var isVersion4: Bool { bytes.starts(with: Self.mappedPrefix) }
    var isLoopback: Bool { isVersion4 ? bytes[12] == 127 : bytes == Array(repeating: 0, count: 15) + [1] }
    var isWildcard: Bool { bytes.suffix(isVersion4 ? 4 : 16).allSatisfy { $0 == 0 } }

    /// What one subscriber has: an IPv4 address, or an IPv6 /64.
    var subscriber: [UInt8] { isVersion4 ? bytes : Array(bytes[..<8]) }

    var description: String {
        var text = [CChar](repeating: 0, count: Int(INET6_ADDRSTRLEN))
        let raw = Array(bytes.suffix(isVersion4 ? 4 : 16))
        inet_ntop(isVersion4 ? AF_INET : AF_INET6, raw, &text, socklen_t(INET6_ADDRSTRLEN))
        return String(decoding: text.prefix { $0 != 0 }.map(UInt8.init(bitPattern:)), as: UTF8.self)
    }
}

/// One address, or a range in CIDR notation.
struct AddressRange: Sendable {
    private let start: UInt128
    private let mask: UInt128

    init?(_ text: String) {
        let parts = text.split(separator: "/", maxSplits: 1, omittingEmptySubsequences: false)
        let width = text.contains(":") ? 128 : 32
        guard let start = IPAddress(String(parts[0])),
            let bits = parts.count == 2 ? Int(parts[1]) : width,
            (0...width).contains(bits)
        else { return nil }
        self.start = start.number
        mask = .max << (width - bits)
    }

    func contains(_ address: IPAddress) -> Bool { (start ^ address.number) & mask == 0 }
}
