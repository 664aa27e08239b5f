import Glibc
import KeystoreAPI
import KeystoreCore
import KeystorePOSIX
import KeystorePolicyFiles
import TestSupport
import Testing

@testable import LinuxHost

/// A real process that has connected to a socket of this one.
private final class Child {
    let pid: pid_t
    let socket: Descriptor
    private var isReaped = false

    /// It runs `statement` once it has connected, and the socket is handed over after that.
    init(then statement: String = "pass") throws {
        let folder = try TemporaryFolder()
        defer { withExtendedLifetime(folder) {} }
        let listener = try UnixSocket.listen(at: folder.path + "/socket", mode: 0o600)
        let script = """
            import os, socket, sys
            s = socket.socket(socket.AF_UNIX); s.connect(sys.argv[1]); \(statement); s.send(b"."); s.recv(1)
            """
        let words = ["python3", "-I", "-S", "-c", script, listener.name].map { (word: String) in strdup(word) }
        defer { for word in words { free(word) } }
        var spawned: pid_t = 0
        try #require(posix_spawnp(&spawned, "python3", nil, nil, words + [nil], environ) == 0)
        pid = spawned
        _ = try Poll.wait(for: [(listener, .input)], until: Clocks.monotonic + .seconds(60))
        socket = try UnixSocket.accept(on: listener)
        _ = try Poll.wait(for: [(socket, .input)], until: Clocks.monotonic + .seconds(60))
    }

    func end(reaping: Bool) {
        var info = siginfo_t()
        kill(pid, SIGKILL)
        while waitid(P_PID, id_t(pid), &info, WEXITED | (reaping ? 0 : WNOWAIT)) == -1, errno == EINTR {}
        isReaped = reaping
    }

    deinit { if !isReaped { end(reaping: true) } }
}

/// Both ways of identifying, where the kernel has both.
private let ways = Callers.hasPeerPidfd ? [true, false] : [false]

private func identify(_ child: Child, usesPidfd: Bool) throws -> Caller {
    try Callers(settings: Settings(Configuration()), usesPidfd: usesPidfd).identify(child.socket).caller()
}

@Test(arguments: ways)
func aLiveProcessIsIdentified(usesPidfd: Bool) throws {
    let child = try Child(then: #"os.write(os.open("/proc/self/comm", os.O_WRONLY), b"a) b")"#)
    let caller = try identify(child, usesPidfd: usesPidfd)
    #expect((caller.uid, caller.process?.pid) == (geteuid(), child.pid))
    #expect(caller.description.hasSuffix(#"which calls itself "a) b")"#))
    let age = Clocks.sinceBoot.wholeSeconds - Int(try #require(caller.process?.startTime)) / sysconf(Int32(_SC_CLK_TCK))
    #expect((0...600).contains(age))
}

@Test(arguments: ways, [true, false])
func aProcessThatHasExitedIsRefused(usesPidfd: Bool, isReaped: Bool) throws {
    let child = try Child()
    child.end(reaping: isReaped)
    let exited = #expect(throws: CallerExited.self) { try identify(child, usesPidfd: usesPidfd) }
    #expect(exited?.refusal == Refusal.exited.error && exited?.uid == geteuid())
}

@Test(.enabled(if: geteuid() == 0))
func withoutAPidfdAProcessOfAnotherUIDIsNotTakenForThePeer() throws {
    let child = try Child(then: "os.setresuid(42001, 42001, 42001)")
    #expect(throws: Refusal.changedUser.error) { try identify(child, usesPidfd: false) }
    if Callers.hasPeerPidfd { #expect(try identify(child, usesPidfd: true).uid == 0) }
}
