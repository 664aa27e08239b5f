internal import CPAM
import KeystoreAPI

/// The arguments on the module's line in the PAM configuration.
struct Options {
    private static let socketPrefix: String = "socket="

    private(set) var socket: String = Release.systemSocket

    /// Nil after a faulty argument: a mistyped `socket=` must not send passwords to another daemon.
    init?(_ count: Int32, _ words: ModuleArguments?, in transaction: Transaction) {
        for case let word? in UnsafeBufferPointer(start: words, count: words == nil ? 0 : Int(max(count, 0))) {
            let argument = String(cString: word)
            // A relative path would let whoever starts a setuid program choose the socket.
            guard argument.hasPrefix(Self.socketPrefix + "/") else {
                transaction.log(LOG_ERR, "doing nothing: '\(argument)' is not socket=/ABSOLUTE/PATH, the only argument")
                return nil
            }
            socket = String(argument.dropFirst(Self.socketPrefix.count))
        }
    }
}
