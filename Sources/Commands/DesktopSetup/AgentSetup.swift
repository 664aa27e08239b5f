import KeystorePOSIX

/// Starts the SSH agent and leads programs to it, without hiding a key that they reach today.
///
/// `ssh` finds the agent at once, through its configuration. Other programs, `ssh-add` among them, know only
/// `SSH_AUTH_SOCK`, which changes with the next shell or login.
package struct AgentSetup {
    private static let name: String = "keystored/ssh-agent"
    private static let unit: String = "keystored-ssh-agent.socket"
    private static let service: String = "keystored-ssh-agent.service"

    private let home: Home
    private let socket: String
    private let present: String? = Environment.value(of: "SSH_AUTH_SOCK")
    private var plan: Plan = Plan()

    /// `program` is the path of keystorectl.
    package static func plan(in home: Home, program: String) throws -> Plan {
        guard let manager = UserManager(), let folder = Environment.value(of: "XDG_RUNTIME_DIR"), folder.isPlainPath
        else {
            return Plan(remarks: [
                "No systemd answers for you. Run 'keystorectl ssh-agent', and point SSH_AUTH_SOCK at it."
            ])
        }
        if let obstacle = manager.obstacle(to: unit) { return Plan(remarks: [obstacle]) }
        var setup = AgentSetup(home: home, socket: "\(folder)/\(name)")
        let upstream = try setup.keepPresentAgent(through: manager, program: program)
        if !manager.isEnabled(unit) || !manager.isActive(unit) {
            setup.plan.changes.append(manager.change("enable", "--now", unit))
        }
        try setup.leadSSH(past: upstream)
        try setup.setVariable()
        return setup.plan
    }

    private init(home: Home, socket: String) {
        self.home = home
        self.socket = socket
    }

    /// An agent with keys of its own, such as GNOME's or GnuPG's, becomes the upstream. OpenSSH's own holds none for
    /// longer than a login, and is replaced. Returns the upstream's socket.
    private mutating func keepPresentAgent(through manager: UserManager, program: String) throws -> String? {
        guard let present, present.isPlainPath, program.isPlainPath, !present.hasPrefix("/tmp/"),
            !["/.ssh/agent/", "/openssh_agent"].contains(where: present.has),
            Environment.value(of: "SSH_CONNECTION") == nil,
            let status = try? Files.status(of: present), status.kind == .socket,
            !status.isSameFile(as: try? Files.status(of: socket))
        else { return nil }
        let dropIn = home.configuration("systemd/user/\(Self.service).d/upstream.conf")
        guard try Files.status(of: Files.parent(of: dropIn.path)) == nil else {
            return try dropIn.mentions(present) ? present : nil
        }
        plan.changes += [
            dropIn.adding(["[Service]", "ExecStart=", "ExecStart=\(program) ssh-agent --upstream \(present)"]),
            manager.change("daemon-reload"), manager.change("try-restart", Self.service),
        ]
        plan.remarks.append("The keys of your present agent stay in use, and 'ssh-add' goes on adding to it.")
        return present
    }

    /// ssh takes the first value that it finds, so the user's own settings win. A program that was given some other
    /// agent, such as a forwarded one, keeps that.
    private mutating func leadSSH(past upstream: String?) throws {
        let file = home.file(".ssh/config")
        guard try !file.mentions(Self.name) else { return }
        let covered = (["x"] + (upstream.map { ["x\($0)"] } ?? [])).joined(separator: "|")
        plan.changes.append(
            file.adding([
                "Match exec \"sh -c 'case x$SSH_AUTH_SOCK in \(covered)) test -S \(socket);; *) false;; esac'\"",
                "    IdentityAgent \(socket)",
            ]))
        if try file.settings().contains(where: { $0.lowercased().hasPrefix("identityagent") }) {
            plan.remarks.append("Where \(file.path) names an IdentityAgent of your own, ssh keeps using that.")
        }
    }

    private mutating func setVariable() throws {
        let path = "$XDG_RUNTIME_DIR/\(Self.name)"
        let own = try startUpFiles.first { file in
            try file.settings().contains {
                !$0.has(Self.name) && ["SSH_AUTH_SOCK", "ssh-agent", "keychain"].contains(where: $0.has)
            }
        }
        if let own {
            guard present != socket else { return }
            return plan.remarks.append(
                "\(own.path) chooses an agent, so SSH_AUTH_SOCK is left alone. To use this one, set it to \(path).")
        }
        let session = home.configuration("environment.d/60-keystored.conf")
        if try Files.status(of: session.path) == nil { plan.changes.append(session.adding(["SSH_AUTH_SOCK=\(path)"])) }
        let shell = Environment.value(of: "SHELL")?.split(separator: "/").last
        let file =
            shell == "fish"
            ? fishFile : shell == "zsh" ? zshFile(".zshrc") : home.file(shell == "bash" ? ".bashrc" : ".profile")
        let line =
            shell == "fish"
            ? "if status is-interactive; and not set -q SSH_CONNECTION; and test -S \"\(path)\"; set -gx SSH_AUTH_SOCK \"\(path)\"; end"
            : "if [ -z \"${SSH_CONNECTION-}\" ] && [ -S \"${XDG_RUNTIME_DIR-}/\(Self.name)\" ]; then export SSH_AUTH_SOCK=\"\(path)\"; fi"
        if try !file.mentions(Self.name) { plan.changes.append(file.adding([line])) }
        if present != socket {
            plan.remarks.append("A terminal that is open now needs: export SSH_AUTH_SOCK=\(socket)")
        }
    }

    private var fishFile: UserFile { home.configuration("fish/config.fish") }

    private func zshFile(_ name: String) -> UserFile {
        UserFile(path: "\(Environment.value(of: "ZDOTDIR") ?? home.folder)/\(name)")
    }

    private var startUpFiles: [UserFile] {
        let folders = ["environment.d", "fish/conf.d"].flatMap { folder in
            ((try? Files.list(home.configuration(folder).path)) ?? []).map { home.configuration("\(folder)/\($0)") }
        }
        let files =
            [".profile", ".bash_profile", ".bash_login", ".bashrc", ".xprofile", ".xsessionrc", ".pam_environment"].map(
                home.file)
            + [".zshenv", ".zprofile", ".zshrc"].map(zshFile) + [fishFile] + folders
        return files.filter { (try? Files.status(of: $0.path))?.kind == .regular }
    }
}
