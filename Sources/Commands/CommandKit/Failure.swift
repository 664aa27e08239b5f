import Glibc
import KeystoreJSON
import KeystorePOSIX
import KeystoreText

/// An error that a command words for its user. A library's own errors are `DiagnosticError`s.
package protocol Explained: Error {
    var failure: Failure { get }
}

/// An error as the user meets it: its words, its JSON form and its exit status.
package struct Failure: Explained {
    package let cause: String
    /// Absent when `cause` says it already.
    package let nextStep: String?
    package let status: ExitStatus
    let name: String
    let parameters: JSON

    package var failure: Failure { self }
    package var json: JSON { JSON(["error": name, "parameters": parameters]) }

    /// An error of the program itself, as opposed to a daemon's.
    package init(_ name: String = "Failed", cause: String, nextStep: String, status: ExitStatus = .failed) {
        self.init(
            qualifiedName: "io.keystored.Command.\(name)", parameters: JSON(["reason": cause, "nextStep": nextStep]),
            cause: cause, nextStep: nextStep, status: status)
    }

    /// An error that a protocol defines, and that keeps its name and parameters in JSON.
    package init(qualifiedName: String, parameters: JSON, cause: String, nextStep: String?, status: ExitStatus) {
        name = qualifiedName
        self.parameters = parameters
        self.cause = cause
        self.nextStep = nextStep
        self.status = status
    }

    /// `nextStep` serves an error that does not explain itself.
    package init(_ error: any Error, otherwise nextStep: String) {
        switch error {
        case let error as any Explained: self = error.failure
        case let error as any DiagnosticError: self.init(error)
        default: self.init(cause: "\(error)", nextStep: nextStep)
        }
    }

    private init(_ error: any DiagnosticError) {
        let (name, kind, cause, nextStep) = error.diagnostic
        let words = [JSON.Member("reason", cause.json), JSON.Member("nextStep", nextStep.json)]
        let detail = error.detail.map { [JSON.Member($0.name, $0.value.json)] } ?? []
        self.init(
            qualifiedName: "io.keystored.\(error.domain).\(name)", parameters: .object(words + detail), cause: cause,
            nextStep: nextStep, status: ExitStatus(kind))
    }

    package static func binaryOutput(_ cause: String) -> Failure {
        Failure(
            "BinaryOutput", cause: "\(cause), so it is not written to a terminal",
            nextStep: "Add -o FILE, or pipe it to another program.", status: .usage)
    }

    /// The cause and the next step on one line, for a command that goes on.
    package var line: String { nextStep.map { "\(cause). \($0)" } ?? cause }
}

extension UsageError: Explained {
    package var failure: Failure { Failure("Usage", cause: cause, nextStep: nextStep, status: .usage) }
}

extension SecretSource.Unusable: Explained {
    var failure: Failure { Failure("NoSecret", cause: cause, nextStep: nextStep) }
}

extension SystemError: Explained {
    package var failure: Failure {
        let nextStep =
            switch code {
            case ENOENT, ENOTDIR, EISDIR: "Check the path."
            case EACCES, EPERM, EROFS: "Check the permissions of the file and of its folder."
            case EFBIG where isInputTooLong: "Check that it is the right file."
            case ENOSPC, EDQUOT, EFBIG: "Make room, or write somewhere else."
            default: "Check the file and try again."
            }
        return Failure("FileError", cause: description, nextStep: nextStep)
    }
}
