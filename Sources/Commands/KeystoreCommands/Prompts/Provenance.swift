import Glibc
import KeystoreAPI
import KeystorePOSIX

/// Who is behind a prompt. Only an app that the prompt's owner names is the kernel's word: a process chooses its own
/// name and arguments, and a caller its requester.
struct Provenance: Equatable, Sendable {
    enum Party: Equatable, Sendable {
        case app(id: String)
        /// `tool` is the process itself, where it only does a job for `name`. `parents` run outward.
        case program(name: String, tool: String? = nil, parents: [String] = [])
        /// It has ended, or is hidden.
        case unknown
    }

    var caller: Party = .unknown
    var requester: Party?
    /// The caller is this user's `keystorectl ssh-agent`, or keystorectl as git's signer.
    var isAgent: Bool = false
    /// The caller is this user's `keystorectl passkeys serve`.
    var isAuthenticator: Bool = false
}

extension Provenance {
    /// Reads `/proc`.
    init(of prompt: Prompt) {
        self.init()
        let user = "uid:\(geteuid())"
        if let owner = prompt.owner, owner.hasPrefix("\(user)/app:") {
            caller = .app(id: String(owner.dropFirst("\(user)/app:".count)))
        } else if prompt.owner == user, let pid = prompt.pid {
            caller = Party(lineage: RunningProcess.lineage(of: pid))
            let arguments = RunningProcess(pid: pid)?.keystorectlArguments ?? []
            let command = arguments.filter { !$0.hasPrefix("-") }
            isAgent = arguments.first == "-Y" || command.first == "ssh-agent"
            isAuthenticator = command.starts(with: ["passkeys", "serve"])
            // A sandbox that may use the agent is a plain client to it.
            requester = prompt.requester.map { pid in
                RunningProcess(pid: pid)?.app.map(Party.app) ?? Party(lineage: RunningProcess.lineage(of: pid))
            }
        }
    }
}

extension Provenance.Party {
    /// One process in a line of parents.
    struct Ancestor {
        let name: String
        /// A shell gives each command that is typed a group, and a terminal gives its shell a session.
        let group: Int32
        let session: Int32
    }

    private static let tools: Set<String> = ["ssh", "ssh-keygen", "ssh-add"]
    /// Parents that say nothing of who asks.
    private static let plumbing: Set<String> = [
        "sh", "ash", "bash", "csh", "dash", "fish", "ksh", "nu", "tcsh", "zsh", "env", "flock", "nohup", "setsid",
        "time", "timeout", "xargs", "init", "systemd", "gnome-shell", "plasmashell",
    ]
    private static let shownParents: Int = 3

    /// `lineage` begins with the process itself, which is always named. Its parents are named up to the first outside
    /// its session: the terminal, as a rule.
    init(lineage: [Ancestor]) {
        guard let own = lineage.first else {
            self = .unknown
            return
        }
        var parents: [Ancestor] = []
        for parent in lineage.dropFirst() where !Self.plumbing.contains(parent.name) {
            if parent.name != (parents.last ?? own).name { parents.append(parent) }
            if parent.session != own.session { break }
        }
        let user = Self.tools.contains(own.name) && parents.first?.group == own.group ? parents.removeFirst() : nil
        let shown = parents.dropLast().prefix(Self.shownParents - 1) + parents.suffix(1)
        self = .program(name: (user ?? own).name, tool: user == nil ? nil : own.name, parents: shown.map(\.name))
    }
}
