import Glibc
import KeystorePOSIX
import SSHWire

/// The files in which `ssh` keeps what it knows of hosts. They are read anew at each look, so a change counts at once.
struct HostDirectory: Sendable {
    private static let system: String = "/etc/ssh"

    private let home: String?
    private let knownHosts: [String]

    init(home: String?, adding others: [String]) {
        self.home = home
        let files = [home.map { "\($0)/.ssh/known_hosts" }, "\(Self.system)/ssh_known_hosts"].compactMap { $0 }
        knownHosts = files.flatMap { [$0, $0 + "2"] } + others
    }

    /// Fails if a file is there and cannot be read, since it might revoke the key.
    func look(at hostKey: [UInt8], for client: pid_t?) throws -> NamedHost {
        var known = try KnownHost(hostKey, at: Clocks.wall)
        for path in knownHosts { known.read(try Self.read(path, limit: AgentLimits.knownHosts)) }
        return NamedHost(known: known, hints: known.isListed ? hints(from: client) : HostHints(commandLine: []))
    }

    private func hints(from client: pid_t?) -> HostHints {
        let commandLine = client.flatMap { try? Self.read("/proc/\($0)/cmdline", limit: AgentLimits.hintText) }
        var hints = HostHints(commandLine: commandLine ?? [])
        var files = [(path: "\(Self.system)/ssh_config", folder: Self.system)]
        if let home { files.insert(("\(home)/.ssh/config", "\(home)/.ssh"), at: 0) }
        for index in 0..<AgentLimits.configurationFiles where index < files.count {
            let (path, folder) = files[index]
            let included = hints.read(configuration: (try? Self.read(path, limit: AgentLimits.hintText)) ?? [])
            for name in included where files.count < AgentLimits.configurationFiles {
                let pattern = name.hasPrefix("~/") ? "\(home ?? "")\(name.dropFirst())" : name
                files += Self.paths(matching: pattern.hasPrefix("/") ? pattern : "\(folder)/\(pattern)").map {
                    ($0, folder)
                }
            }
        }
        return hints
    }

    /// What is absent or `/dev/null` is empty. A pipe in a file's place holds nobody up.
    private static func read(_ path: String, limit: Int) throws(SystemError) -> [UInt8] {
        do {
            return try Descriptor(opening: path, flags: O_RDONLY | O_NONBLOCK).readToEnd(limit: limit)
        } catch {
            guard error.code == ENOENT || error.code == ENOTDIR else { throw error }
            return []
        }
    }

    private static func paths(matching pattern: String) -> [String] {
        var found = glob_t()
        defer { globfree(&found) }
        guard glob(pattern, 0, nil, &found) == 0 else { return [] }
        return (0..<Int(found.gl_pathc)).compactMap { found.gl_pathv[$0].map { String(cString: $0) } }
    }
}
