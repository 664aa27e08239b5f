import ChildProcess
import Glibc
import KeystorePOSIX

/// An `ssh-agent` that this process has started, and that ends when this process does, however that ends.
///
/// The kernel's signal at a parent's death does not survive the start of a setgid program, which `ssh-agent` is. So a shell
/// leads a process group, and kills that when its input ends, or when `ssh-agent` does. Only this process holds the other end.
struct StockAgent: Sendable {
    /// A socket unit may have started this process before there was a display, so systemd is asked for the present one.
    /// A value that it has to quote starts with `$`, and is left out.
    private static let script: String = """
        set -f
        folder=$1
        end() { command -p rm -rf -- "$folder"; kill -KILL 0; }
        exec >&0
        {
            if [ "$LISTEN_PID" = "$PPID" ]; then
                for setting in $(timeout 2 systemctl --user show-environment |
                    grep -E '^(DISPLAY|WAYLAND_DISPLAY|XAUTHORITY|SSH_ASKPASS|SSH_ASKPASS_REQUIRE)=[^$ ]+$'); do
                    export "$setting"
                done
            fi
            ssh-agent -D -s -a "$folder/socket"
            end
        } &
        read -r _
        end
        """

    private let folder: String
    private let lifeline: Descriptor
    private let shell: Child

    var socket: String { "\(folder)/socket" }

    var isRunning: Bool { (try? Poll.wait(for: [(lifeline, .endOfInput)], until: .zero)) != [true] }

    init() throws {
        let parent = Environment.value(of: "XDG_RUNTIME_DIR") ?? Environment.value(of: "TMPDIR") ?? "/tmp"
        var template = Array("\(parent)/keystored-ssh-XXXXXX".utf8CString)
        guard mkdtemp(&template) != nil else { throw SystemError("make a folder for ssh-agent in \(parent)") }
        let folder = String(decoding: template.dropLast().map { UInt8(truncatingIfNeeded: $0) }, as: UTF8.self)
        self.folder = folder
        do {
            (lifeline, shell) = try Child.connected(
                ["/bin/sh", "-c", Self.script, "sh", folder], through: STDIN_FILENO, in: .own)
        } catch {
            try? Files.remove(folder)
            throw error
        }
        // It prints its socket's name once it listens.
        guard (try? Poll.wait(for: [(lifeline, .input)], until: Clocks.monotonic + AgentLimits.stall)) == [true],
            isRunning
        else {
            stop()
            throw Refusal("ssh-agent did not start. Install OpenSSH's client, or name another agent with --upstream.")
        }
    }

    func stop() {
        shell.killGroup()
        _ = try? shell.wait()
        try? Files.remove(socket)
        try? Files.remove(folder)
    }
}
