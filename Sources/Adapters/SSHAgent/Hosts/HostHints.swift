import SSHWire

/// Guesses at the name by which a client knows a host, for the entries of `known_hosts` that are hashed.
///
/// A guess counts only once such an entry bears it out. So nothing here needs to be believed, or to be read as `ssh` does.
struct HostHints {
    private var hosts: [[UInt8]] = []
    private var ports: [UInt16] = []
    /// Those from the command line, for which `%h` may stand.
    private var typed: [[UInt8]] = []

    /// The arguments have a NUL after each.
    init(commandLine: [UInt8]) {
        for word in commandLine.split(maxSplits: AgentLimits.hintNames, whereSeparator: "\0 \t=,@/\"'".utf8.contains)
            .dropFirst()
        {
            if word.first == UInt8(ascii: "-") {
                add(port: word.drop { !"0123456789".utf8.contains($0) })
                continue
            }
            // An IPv6 address is whole or in brackets. Otherwise a colon comes before a port or a path.
            let parts = word.split(maxSplits: 2, whereSeparator: "[]".utf8.contains)
            for part in parts + word.split(separator: UInt8(ascii: ":"), maxSplits: 8) {
                add(host: Array(part))
                add(port: part)
            }
        }
        typed = hosts
    }

    /// Takes in an `ssh_config` file, where an alias finds its host. Returns the files that it includes.
    mutating func read(configuration: [UInt8]) -> [String] {
        var included: [String] = []
        for line in SSHText.lines(of: configuration) {
            let words = line.split(maxSplits: AgentLimits.configurationFiles, whereSeparator: " \t=\"".utf8.contains)
            guard words.count >= 2 else { continue }
            switch String(decoding: SSHText.lowercased(words[0]), as: UTF8.self) {
            case "hostname", "hostkeyalias":
                let value = words[1]
                guard let mark = value.firstIndex(of: UInt8(ascii: "%")), value[mark...].starts(with: "%h".utf8) else {
                    add(host: Array(value))
                    continue
                }
                for host in typed where hosts.count < AgentLimits.hintNames {
                    add(host: Array(value[..<mark]) + host + value[mark...].dropFirst(2))
                }
            case "port": add(port: words[1])
            case "include": included += words.dropFirst().map { String(decoding: $0, as: UTF8.self) }
            default: continue
            }
        }
        return included
    }

    /// Each guess and each of `others`, alone and with each port. The likeliest come first.
    func names(and others: [[UInt8]]) -> some Sequence<[UInt8]> {
        (typed + others + hosts.dropFirst(typed.count)).lazy.flatMap { [ports] (host: [UInt8]) -> [[UInt8]] in
            guard host.first != UInt8(ascii: "[") else { return [host] }
            return [host] + ports.map { [UInt8(ascii: "[")] + host + Array("]:\($0)".utf8) }
        }
    }

    private mutating func add(host: [UInt8]) {
        guard hosts.count < AgentLimits.hintNames, host.count <= AgentLimits.hostName else { return }
        let name = SSHText.lowercased(host)
        if !hosts.contains(name) { hosts.append(name) }
    }

    private mutating func add(port digits: ArraySlice<UInt8>) {
        guard ports.count < AgentLimits.hintPorts, digits.count <= 5,
            let port = UInt16(String(decoding: digits, as: UTF8.self))
        else { return }
        if port != 22, !ports.contains(port) { ports.append(port) }
    }
}
