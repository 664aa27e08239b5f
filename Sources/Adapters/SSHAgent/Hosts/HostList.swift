import SSHWire

/// The attribute `ssh.hosts`: the hosts that a key may log in to, as `known_hosts` names them.
struct HostList: Sendable {
    static let attribute: String = "ssh.hosts"

    let patterns: [[UInt8]]

    /// A negation is refused: a host can have several names, and hashed ones cannot be listed, so it could not be kept.
    init(_ text: String) throws(Refusal) {
        patterns = text.utf8.split(whereSeparator: ", \t\r\n".utf8.contains).map { word in
            let name = SSHText.lowercased(word)
            // `known_hosts` leaves the usual port out.
            let isUsualPort = name.first == UInt8(ascii: "[") && name.suffix(4).elementsEqual("]:22".utf8)
            return isUsualPort ? Array(name.dropFirst().dropLast(4)) : name
        }
        guard !patterns.isEmpty, patterns.allSatisfy(Self.isSound) else {
            throw Refusal(
                "its attribute \(Self.attribute) is not a list such as example.org,*.example.com,[example.net]:2222.")
        }
    }

    func includes(_ name: [UInt8]) -> Bool { patterns.contains { SSHText.matches(name, pattern: $0) } }

    private static func isSound(_ name: [UInt8]) -> Bool {
        // One colon comes before a port, which needs brackets around the host. An IPv6 address has more.
        let hasBarePort = name.first != UInt8(ascii: "[") && name.count { $0 == UInt8(ascii: ":") } == 1
        return (1...AgentLimits.hostName).contains(name.count) && !hasBarePort
            && name.allSatisfy("abcdefghijklmnopqrstuvwxyz0123456789.-_:%[]*?".utf8.contains)
    }
}
