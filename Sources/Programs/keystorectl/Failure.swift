import CommandKit
import Glibc
import JSON
import KeystoreAPI
import POSIX
import SealedStream

/// An error as the user meets it. This is the one place where errors get their exit status and their JSON form.
struct Failure: Error {
    private let name: String
    private let parameters: JSON
    private let cause: String
    /// Absent when `cause` says it already.
    private let nextStep: String?
    private let status: ExitStatus

    /// An error of this program, as opposed to the daemon's.
    init(_ name: String = "Failed", cause: String, nextStep: String, status: ExitStatus = .failed) {
        self.name = "io.keystored.Command.\(name)"
        parameters = JSON(["reason": cause, "nextStep": nextStep])
        (self.cause, self.nextStep, self.status) = (cause, nextStep, status)
    }

    init(_ error: any Error) {
        self =
            switch error {
            case let failure as Failure: failure
            case let error as KeystoreError: Failure(keystore: error)
            case let error as UsageError: Failure("Usage", cause: error.cause, nextStep: error.nextStep, status: .usage)
            case let error as SecretSource.Unusable: Failure("NoSecret", cause: error.cause, nextStep: error.nextStep)
            case let error as SystemError: Failure(system: error)
            case let error as SealedStreamError: Failure(stream: error)
            default: Failure(cause: "\(error)", nextStep: Self.seeDoctor)
            }
    }

    static func binaryOutput(_ cause: String) -> Failure {
        Failure(
            "BinaryOutput", cause: "\(cause), so it is not written to a terminal",
            nextStep: "Add -o FILE, or pipe it to another program.", status: .usage)
    }

    func exit(asJSON: Bool) -> Never {
        guard asJSON else { Keystorectl.program.exit(status, cause, nextStep: nextStep) }
        try? Descriptor.standardError.write(JSON(["error": name, "parameters": parameters]).line)
        status.exit()
    }

    /// Reports it as text, for a command that goes on.
    func tell() {
        Keystorectl.program.tell(nextStep.map { "\(cause). \($0)" } ?? cause)
    }

    private static let seeDoctor: String = "Run 'keystorectl doctor' to look for the cause."

    private init(keystore error: KeystoreError) {
        (name, parameters) = error.wire
        cause = error.description
        if case .authenticationRequired(let methods) = error, methods.contains(.passcode) {
            nextStep = "A script can add --passcode-file FILE."
        } else {
            nextStep = nil
        }
        status =
            switch error {
            case .keyNotFound, .promptNotFound: .notFound
            case .unreachable, .connectionLost: .unreachable
            case .invalidParameter: .usage
            case .permissionDenied, .wrongPurpose, .keyInvalidated, .keyNotValidNow, .keyUsedUp, .platformStateChanged,
                .leaseExpired, .leaseRejected, .deviceLocked, .pinRequired, .wrongPin, .throttled,
                .authenticationRequired, .authenticationFailed, .wrongPasscode, .passcodeBlocked, .wrongRecoveryCode,
                .attestationKeyNotCertified, .credentialRejected:
                .refused
            default: .failed
            }
    }

    private init(system error: SystemError) {
        let nextStep: String =
            switch error.code {
            case ENOENT, ENOTDIR, EISDIR: "Check the path."
            case EACCES, EPERM, EROFS: "Check the permissions of the file and of its folder."
            case ENOSPC, EDQUOT, EFBIG: "Make room, or write somewhere else."
            default: "Check the file and try again."
            }
        self.init("FileError", cause: error.description, nextStep: nextStep)
    }

    private init(stream error: SealedStreamError) {
        let cause: String = error.description
        switch error {
        case .inputOutput(let action, let code):
            self.init(system: SystemError(action, code: code))
        case .notSealed:
            self.init("DamagedInput", cause: cause, nextStep: "Give a file that 'keystorectl seal' wrote.")
        case .unknownVersion:
            self.init("DamagedInput", cause: cause, nextStep: "Use a keystorectl as new as the one that sealed it.")
        case .damaged, .invalidKey:
            self.init("DamagedInput", cause: cause, nextStep: "Discard any output, and use another copy of the file.")
        case .tooLong:
            self.init(cause: cause, nextStep: "Split it.")
        case .outOfRange, .cryptography:
            self.init(cause: cause, nextStep: Self.seeDoctor)
        }
    }
}
