import Glibc
import KeystoreAPI
import KeystoreDatabase
import KeystorePOSIX

/// Words for faults of the store. Each names the cause and then the next step.
package enum Problem {
    package static let startAgain: String =
        "run `keystorectl reset` as root, which moves the store aside and starts an empty one. Then each user's "
        + "`keystorectl setup` brings back what is recoverable, with their recovery code."

    fileprivate static let freeSpace: String = "Free some space on its disk."
    fileprivate static let checkDisk: String = "Check its disk and the kernel's log."

    package static let closed: KeystoreError = .backendUnavailable(reason: "The store was closed. Try again.")

    static let damagedCopy: KeystoreError = .backendUnavailable(
        reason: "A recovery copy in the store is damaged. `keystorectl recovery new-code` makes them all anew.")

    static func deadGuards(since obstacle: String) -> String {
        "A passcode or PIN that the TPM counts cannot be tested, since \(obstacle). Replace such a passcode with "
            + "`keystorectl passcode recover`, and delete each key with such a PIN."
    }

    package static func damaged(_ detail: String) -> KeystoreError {
        .backendUnavailable(reason: "The store is damaged (\(detail)). Restore it from a backup, or \(startAgain)")
    }

    fileprivate static func advice(on error: SystemError) -> String {
        if error.isInputTooLong { return "Check that it is the right file." }
        let known = [
            ENOSPC: freeSpace, EDQUOT: freeSpace, EIO: checkDisk,
            EROFS: "Check the kernel's log for errors of that disk, and mount it for writing.",
            ENOMEM: "Try again, and raise its limit on memory if this goes on.",
        ]
        return known[error.code] ?? "Check the free space and the permissions there."
    }
}

extension KeystoreError {
    /// What a caller is told of any failure in the daemon.
    package init(_ error: any Error) {
        if let error = error as? KeystoreError {
            self = error
        } else if let error = error as? DatabaseError {
            self.init(database: error)
        } else if let error = error as? SystemError {
            self = .backendUnavailable(reason: "The daemon \(error). \(Problem.advice(on: error))")
        } else {
            self = .backendUnavailable(
                reason: "The daemon failed (\(error)). Try again, and restart it if this goes on.")
        }
    }

    private init(database error: DatabaseError) {
        func unusable(_ advice: String) -> KeystoreError {
            .backendUnavailable(reason: "The store cannot be used (\(error)). \(advice)")
        }
        self =
            switch error.kind {
            case .damaged: Problem.damaged(error.description)
            case .diskFull: unusable(Problem.freeSpace)
            case .denied:
                unusable("Check that the daemon's user owns the state folder and its files, and can write there.")
            case .busy: unusable("Close the other program that has it open.")
            case .other: unusable(Problem.checkDisk)
            }
    }

    /// The words for `Status.problem`.
    package var problem: String {
        if case .backendUnavailable(let reason) = self { reason } else { description }
    }
}
