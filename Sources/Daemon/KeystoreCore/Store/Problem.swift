import Glibc
import KeystoreAPI
import KeystoreDatabase
import KeystorePOSIX

/// Words for faults of the store. Each names the cause and then the next step.
package enum Problem {
    package static let startAgain: String =
        "run `keystorectl reset` as root, which moves the store aside and starts an empty one."

    fileprivate static let freeSpace: String = "Free some space on its disk."
    fileprivate static let checkDisk: String = "Check its disk and the kernel's log."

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
                case .diskFull: Problem.freeSpace
                case .denied: "Check that the daemon's user owns the state folder and its files, and can write there."
                case .busy: "Close the other program that has it open."
                case .damaged, .other: Problem.checkDisk
                }
            self = .backendUnavailable(reason: "The store cannot be used (\(error)). \(advice)")
        case let error as SystemError where error.isInputTooLong:
            self = .backendUnavailable(reason: "The daemon \(error). Check that it is the right file.")
        case let error as SystemError:
            let advice: String =
                switch error.code {
                case ENOSPC, EDQUOT: Problem.freeSpace
                case EROFS: "Check the kernel's log for errors of that disk, and mount it for writing."
                case EIO: Problem.checkDisk
                default: "Check the free space and the permissions there."
                }
            self = .backendUnavailable(reason: "The daemon \(error). \(advice)")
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
