import Glibc

/// Removes an unfinished output, which may hold plaintext, when a signal ends the command. A command has one output.
enum Interruption {
    /// Plain memory, which a signal handler may read. It is never freed.
    nonisolated(unsafe) private static var path: UnsafeMutablePointer<CChar>?

    static func remove(_ unfinished: String) {
        path = strdup(unfinished)
        for number in [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE] {
            // A signal that is ignored, as under nohup, stays so.
            var action = sigaction()
            guard sigaction(number, nil, &action) == 0, action.__sigaction_handler.sa_handler == nil else { continue }
            signal(number) { number in
                if let path = Interruption.path { unlink(path) }
                signal(number, SIG_DFL)
                raise(number)
            }
        }
    }
}
