import Database
import KeystoreAPI
import POSIX

/// Words for faults of the store. Each names the cause and then the next step.
package enum Problem {
    package static let startAgain: String =
        "run `keystorectl reset` as root, which moves the store aside and starts an empty one."

    package static let closed: KeystoreError = .backendUnavailable(reason: "The store was closed. Try again.")

    package static func damaged(_ detail: String) -> KeystoreError {
        .backendUnavailable(reason: "The store is damaged (\(detail)). Restore it from a backup, or \(startAgain)")
    }
}

extension KeystoreError {
    /// What a caller is told of any failure in the daemon.
    package init(_ error: any Error) {
        switch error {
        case let error as KeystoreError: self = error
        case let error as DatabaseError where error.kind == .damaged: self = Problem.damaged(error.description)
        case let error as DatabaseError:
            let advice: String =
                switch error.kind {
                case .diskFull: "Free some space on its disk."
                case .denied: "Check that the daemon's user owns the state folder and its files, and can write there."
                case .busy: "Close the other program that has it open."
                case .damaged, .other: "Check its disk and the kernel's log."
                }
            self = .backendUnavailable(reason: "The store cannot be used (\(error)). \(advice)")
        case let error as SystemError:
            self = .backendUnavailable(reason: "The daemon \(error). Check the free space and the permissions there.")
        default:
            self = .backendUnavailable(
                reason: "The daemon failed (\(error)). Try again, and restart it if this goes on.")
        }
    }

    /// The words for `Status.problem`.
    package var problem: String {
        if case .backendUnavailable(let reason) = self { reason } else { description }
    }
}
