import Glibc
import KeystorePOSIX

/// Turns a terminal's echo off for a while, and back on however that while ends.
///
/// Signal handlers are the process's own, so there is one such while at a time, and other threads keep signals blocked
/// (`Threads.spawnWithoutSignals`). Each change of mode discards unread input, so that half a secret never reaches
/// the shell.
enum TerminalModes {
    private struct Saved {
        var device: Int32 = -1
        var usual: termios = termios()
        var hidden: termios = termios()
    }

    /// Those that end or suspend a process. SIGTTIN and SIGTTOU come only while the terminal is another job's.
    private static let signals: [Int32] = [
        SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGPIPE, SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU, SIGVTALRM, SIGPROF,
        SIGIO, SIGPWR, SIGSYS, SIGABRT, SIGILL, SIGTRAP, SIGBUS, SIGFPE, SIGSEGV,
    ]

    /// Plain memory, which a signal handler may read. It is written only while no handler is installed.
    nonisolated(unsafe) private static let saved: UnsafeMutablePointer<Saved> = {
        let saved: UnsafeMutablePointer<Saved> = .allocate(capacity: 1)
        saved.initialize(to: Saved())
        return saved
    }()

    /// What each signal did before, by its number.
    nonisolated(unsafe) private static let previous: UnsafeMutablePointer<sigaction> = {
        let previous: UnsafeMutablePointer<sigaction> = .allocate(capacity: 32)
        previous.initialize(repeating: sigaction(), count: 32)
        return previous
    }()

    static func withoutEcho<Result>(
        on device: Descriptor, _ body: () throws(SystemError) -> Result
    ) throws(SystemError) -> Result {
        // A background job stops here until it has the terminal, so that the modes read below are not the shell's.
        try systemCall("use \(device.name)") { tcdrain(device.number) }
        var usual = termios()
        try systemCall("examine \(device.name)") { tcgetattr(device.number, &usual) }
        var hidden = usual
        hidden.c_lflag = hidden.c_lflag & ~tcflag_t(ECHO | ECHONL) | tcflag_t(ICANON | ISIG)
        hidden.c_iflag |= tcflag_t(ICRNL)
        saved.pointee = Saved(device: device.number, usual: usual, hidden: hidden)

        let caught = signals.filter { sigaction($0, nil, previous + Int($0)) == 0 && !wasIgnored($0) }
        for number in caught { intercept(number) }
        defer {
            restore(usual, on: device.number)
            for number in caught { sigaction(number, previous + Int(number), nil) }
        }
        try systemCall("turn off the echo of \(device.name)") { tcsetattr(device.number, TCSAFLUSH, &hidden) }
        return try body()
    }

    /// Leaves alone a terminal that is another job's by now. Safe in a signal handler.
    static func restore(_ modes: termios, on device: Int32) {
        guard tcgetpgrp(device) == getpgrp() else { return }
        var modes = modes
        tcflush(device, TCIFLUSH)
        tcsetattr(device, TCSANOW, &modes)
    }

    private static func wasIgnored(_ number: Int32) -> Bool {
        unsafeBitCast(previous[Int(number)].__sigaction_handler.sa_handler, to: Int.self)
            == unsafeBitCast(SIG_IGN, to: Int.self)
    }

    private static func intercept(_ number: Int32) {
        var action = sigaction()
        action.__sigaction_handler.sa_handler = { TerminalModes.handle($0) }
        action.sa_flags = SA_NODEFER
        sigaction(number, &action, nil)
    }

    private static func handle(_ number: Int32) {
        let interrupted = errno
        restore(saved.pointee.usual, on: saved.pointee.device)
        sigaction(number, previous + Int(number), nil)
        raise(number)
        // Only a suspended process gets here, once it is continued.
        intercept(number)
        var hidden = saved.pointee.hidden
        while tcsetattr(saved.pointee.device, TCSAFLUSH, &hidden) == -1, errno == EINTR {}
        errno = interrupted
    }
}

extension Threads {
    /// Starts a thread that leaves every signal to the one that uses the terminal.
    package static func spawnWithoutSignals(_ body: @escaping @Sendable () -> Void) throws(SystemError) {
        var all = sigset_t()
        var before = sigset_t()
        sigfillset(&all)
        pthread_sigmask(SIG_BLOCK, &all, &before)
        defer { pthread_sigmask(SIG_SETMASK, &before, nil) }
        try spawn(body)
    }
}
