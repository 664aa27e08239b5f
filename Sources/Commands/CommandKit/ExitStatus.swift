import Glibc
import KeystoreText

/// How a program ends. Scripts rely on these numbers.
package enum ExitStatus: Int32, Sendable {
    case done = 0
    case failed = 1
    case usage = 2
    /// A gate or a credential said no.
    case refused = 3
    case notFound = 4
    /// The daemon or server cannot be reached.
    case unreachable = 5

    init(_ kind: ErrorKind) {
        self =
            switch kind {
            case .failed: .failed
            case .usage: .usage
            case .refused: .refused
            case .notFound: .notFound
            case .unreachable: .unreachable
            }
    }

    package func exit() -> Never {
        Glibc.exit(rawValue)
    }
}
