import Glibc
import KeystorePOSIX

/// A program that this one has started.
package struct Child: Sendable {
    /// Its process group.
    package enum Group {
        case shared, own
        /// Its own, and it has every signal blocked.
        case detached
    }

    private let pid: pid_t

    /// Looks for the program as a shell does. It inherits the standard streams, and `passing` under the numbers given.
    ///
    /// A `silent` one's errors are dropped. Without an `environment` it has this process's.
    package init(
        _ words: [String], passing: (Descriptor, [Int32])? = nil, environment: [String: String]? = nil,
        in group: Group = .shared, silent: Bool = false
    ) throws(SystemError) {
        var actions = posix_spawn_file_actions_t()
        var attributes = posix_spawnattr_t()
        posix_spawn_file_actions_init(&actions)
        posix_spawnattr_init(&attributes)
        let arguments = words.map { strdup($0) } + [nil]
        let variables = environment.map { $0.map { strdup("\($0)=\($1)") } + [nil] }
        defer {
            posix_spawn_file_actions_destroy(&actions)
            posix_spawnattr_destroy(&attributes)
            for text in arguments + (variables ?? []) { free(text) }
            withExtendedLifetime(passing) {}
        }
        if let (descriptor, numbers) = passing {
            for number in numbers { posix_spawn_file_actions_adddup2(&actions, descriptor.number, number) }
        }
        if silent { posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0) }
        var none = sigset_t()
        var all = sigset_t()
        sigfillset(&all)
        if group == .detached { none = all }
        posix_spawnattr_setsigmask(&attributes, &none)
        posix_spawnattr_setsigdefault(&attributes, &all)
        posix_spawnattr_setflags(
            &attributes,
            Int16(POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | (group == .shared ? 0 : POSIX_SPAWN_SETPGROUP)))
        // An ignored SIGCHLD is inherited, and would lose the child's status.
        signal(SIGCHLD, SIG_DFL)
        var pid: pid_t = 0
        let program = words.first ?? ""
        let code =
            variables.map { posix_spawnp(&pid, program, &actions, &attributes, arguments, $0) }
            ?? posix_spawnp(&pid, program, &actions, &attributes, arguments, environ)
        guard code == 0 else { throw SystemError("run \(program)", code: code) }
        self.pid = pid
    }

    /// Starts one whose descriptors of these numbers are a socket, and gives that socket's other end.
    package static func connected(
        _ words: [String], through numbers: Int32..., environment: [String: String]? = nil, in group: Group = .shared,
        silent: Bool = false
    ) throws(SystemError) -> (Descriptor, Child) {
        let (ours, theirs) = try UnixSocket.pair(named: words.first ?? "")
        return (ours, try Child(words, passing: (theirs, numbers), environment: environment, in: group, silent: silent))
    }

    /// What a program prints, without its errors. Nil if it exits with another status than those accepted.
    package static func output(of words: [String], accepting statuses: [Int32] = [0]) throws(SystemError) -> String? {
        let (ours, child) = try connected(words, through: STDOUT_FILENO, silent: true)
        let text = try ours.readToEnd(limit: 1 << 20)
        return statuses.contains(try child.wait()) ? String(decoding: text, as: UTF8.self) : nil
    }

    /// As a shell gives it. Nil while the program runs.
    package func status() throws(SystemError) -> Int32? { try reap(WNOHANG) }

    /// Kills one that has a group of its own, with all that it started. Only until it is waited for is its id its own.
    package func killGroup() { kill(-pid, SIGKILL) }

    /// Ends it and waits for that. SIGINT comes first, since it lets a dialog clear the screen.
    package func stop(within patience: Duration) {
        kill(pid, SIGINT)
        let deadline = Clocks.monotonic + patience
        while waitpid(pid, nil, WNOHANG) == 0 {
            if Clocks.monotonic > deadline { kill(pid, SIGKILL) }
            Clocks.sleep(for: .milliseconds(5))
        }
    }

    package func wait() throws(SystemError) -> Int32 { try reap(0) ?? 0 }

    private func reap(_ options: Int32) throws(SystemError) -> Int32? {
        var status: Int32 = 0
        guard try systemCall("wait for a program", { waitpid(pid, &status, options) }) == pid else { return nil }
        return status & 0x7F == 0 ? status >> 8 & 0xFF : 128 + status & 0x7F
    }
}
