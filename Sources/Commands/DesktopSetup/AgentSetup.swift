import KeystorePOSIX
import SSHAgent

/// Starts the SSH agent and leads programs to it, without hiding a key that they reach today.
///
/// `ssh` finds the agent at once, through its configuration. Other programs, `ssh-add` among them, know only
/// `SSH_AUTH_SOCK`, which changes with the next shell or login.
package struct AgentSetup {
    private static let name: String = Agent.usualSocket
    private static let unit: String = "keystored-ssh-agent.socket"
    private static let service: String = "keystored-ssh-agent.service"
    /// Set in a shell that has chosen its agent, so that one below it, as in `ssh-agent bash`, keeps what it is given.
    private static let marker: String = "KEYSTORED_AGENT_CHOSEN"

    private let home: Home
    private let runtimeFolder: String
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
        var setup = AgentSetup(home: home, runtimeFolder: folder)
        let others = setup.otherAgents(manager)
        let upstream = try others.first(where: setup.isLasting).flatMap {
            try setup.keep($0, through: manager, program: program) ? $0 : nil
        }
        if !manager.isEnabled(unit) || !manager.isActive(unit) {
            setup.plan.changes.append(manager.change("enable", "--now", unit))
        }
        try setup.leadSSH(past: upstream)
        if let hidden = others.first(where: { $0 != upstream }) {
            setup.leaveVariable(because: "The agent at \(hidden) cannot become the upstream")
        } else {
            try setup.setVariable(in: manager)
        }
        return setup.plan
    }

    private init(home: Home, runtimeFolder: String) {
        self.home = home
        self.runtimeFolder = runtimeFolder
        socket = "\(runtimeFolder)/\(Self.name)"
    }

    /// The sockets of this terminal's agent and of the desktop's, if they may have keys of their own, as GNOME's and
    /// GnuPG's do. OpenSSH's own holds none for longer than a login, and is replaced.
    private func otherAgents(_ manager: UserManager) -> [String] {
        let isRemote = Environment.value(of: "SSH_CONNECTION") != nil
        return [isRemote ? nil : present, manager.environment["SSH_AUTH_SOCK"]].compactMap(\.self).filter { path in
            guard let status = try? Files.status(of: path), status.kind == .socket else { return false }
            return !status.isSameFile(as: try? Files.status(of: socket))
                && !["/tmp/ssh-", "/.ssh/agent/", "/openssh_agent"].contains(where: path.has)
        }
    }

    /// Whether the socket will have this path after the next login. A number in its name is as a rule a pid.
    private func isLasting(_ path: String) -> Bool {
        path.isPlainPath && [home.folder, runtimeFolder].contains { path.hasPrefix("\($0)/") }
            && !Files.name(of: path).contains(where: \.isNumber)
    }

    /// Makes an agent the upstream. False if the user starts ours in a way of their own, without that.
    private mutating func keep(_ other: String, through manager: UserManager, program: String) throws -> Bool {
        let folder = "systemd/user/\(Self.service).d"
        let commands = try files(in: home.configuration(folder)).flatMap { try $0.settings() }
            .filter { $0.hasPrefix("ExecStart") }
        guard commands.isEmpty, program.isPlainPath else { return commands.contains { $0.has(other) } }
        plan.changes += [
            home.configuration("\(folder)/upstream.conf")
                .adding(["[Service]", "ExecStart=", "ExecStart=\(program) ssh-agent --upstream \(other)"]),
            manager.change("daemon-reload"), manager.change("try-restart", Self.service),
        ]
        plan.remarks.append("The keys of your present agent stay in use, and 'ssh-add' goes on adding to it.")
        return true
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
                // What is added to the file later then applies to every host.
                "Match all",
            ]))
        let settings = try file.settings().map { $0.lowercased() }
        if settings.contains(where: { $0.hasPrefix("identityagent") }) {
            plan.remarks.append("Where \(file.path) names an IdentityAgent of your own, ssh keeps using that.")
        }
        if settings.contains(where: { $0.hasPrefix("identitiesonly") && $0.has("yes") }) {
            plan.remarks.append(
                "Where \(file.path) has IdentitiesOnly, ssh uses a new key only once an IdentityFile holds its public key."
            )
        }
    }

    private mutating func leaveVariable(because cause: String) {
        guard present != socket else { return }
        plan.remarks.append("\(cause), so SSH_AUTH_SOCK is left alone. To use this one, set it to \(socket).")
    }

    private mutating func setVariable(in manager: UserManager) throws {
        let path = "$XDG_RUNTIME_DIR/\(Self.name)"
        let own = try startUpFiles.first { file in
            try file.settings().contains {
                !$0.has(Self.name) && ["SSH_AUTH_SOCK", "ssh-agent", "keychain"].contains(where: $0.has)
            }
        }
        if let own { return leaveVariable(because: "\(own.path) chooses an agent") }
        let session = home.configuration("environment.d/60-keystored.conf")
        if try Files.status(of: session.path) == nil { plan.changes.append(session.adding(["SSH_AUTH_SOCK=\(path)"])) }
        // Debian 13's ssh-agent.socket sets the variable at each login, and that outranks environment.d.
        if manager.environment["SSH_AUTH_SOCK"] == "\(runtimeFolder)/openssh_agent" {
            let dropIn = home.configuration("systemd/user/ssh-agent.socket.d/keystored.conf")
            if !dropIn.isRegular { plan.changes.append(dropIn.adding(["[Socket]", "ExecStartPost="])) }
            plan.changes += [
                manager.change("daemon-reload"), manager.change("set-environment", "SSH_AUTH_SOCK=\(socket)"),
            ]
        }
        let shell = Environment.value(of: "SHELL").map(Files.name)
        let file =
            shell == "fish"
            ? fishFile : shell == "zsh" ? zshFile(".zshrc") : home.file(shell == "bash" ? ".bashrc" : ".profile")
        let line =
            shell == "fish"
            ? "if status is-interactive; and test -z \"$SSH_CONNECTION$\(Self.marker)\"; and test -S \"\(path)\"; "
                + "set -gx SSH_AUTH_SOCK \"\(path)\"; set -gx \(Self.marker) 1; end"
            : "if [ -z \"${SSH_CONNECTION-}${\(Self.marker)-}\" ] && [ -S \"${XDG_RUNTIME_DIR-}/\(Self.name)\" ]; "
                + "then export SSH_AUTH_SOCK=\"\(path)\" \(Self.marker)=1; fi"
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
        let named = [
            ".profile", ".bash_profile", ".bash_login", ".bashrc", ".bash_aliases", ".xprofile", ".xsessionrc",
            ".pam_environment",
        ]
        let folders = [home.configuration("environment.d"), home.configuration("fish/conf.d"), home.file(".bashrc.d")]
        return (named.map(home.file) + [".zshenv", ".zprofile", ".zshrc"].map(zshFile) + [fishFile]).filter(\.isRegular)
            + folders.flatMap(files)
    }

    private func files(in folder: UserFile) -> [UserFile] {
        ((try? Files.list(folder.path)) ?? []).map { UserFile(path: "\(folder.path)/\($0)") }.filter(\.isRegular)
    }
}
