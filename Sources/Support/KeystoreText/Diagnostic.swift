import KeystorePOSIX

/// What a caller can do about an error. The commands have an exit status for each kind.
package enum ErrorKind: Sendable { case failed, usage, refused, notFound, unreachable }

/// `name` is a stable word, by which scripts know the error.
package typealias Diagnostic = (name: String, kind: ErrorKind, cause: String, nextStep: String)

/// A library's error that names its own cause and next step, so that an app and a command say the same.
package protocol DiagnosticError: Error, CustomStringConvertible {
    /// What stands between `io.keystored.` and the error's name.
    var domain: String { get }
    var diagnostic: Diagnostic { get }
    /// A number that a script may act on.
    var detail: (name: String, value: Int)? { get }
}

extension DiagnosticError {
    package var domain: String { "Command" }
    package var detail: (name: String, value: Int)? { nil }

    /// The cause alone, as a log takes it.
    package var description: String { diagnostic.cause }

    /// The cause and then the next step, safe to show on a terminal.
    package var line: String { "\(diagnostic.cause). \(diagnostic.nextStep)".printable }
}
