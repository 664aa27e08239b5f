import CommandKit
import KeystoreAPI

extension KeystoreError: Explained {
    /// The one place where the daemon's errors get their exit status.
    package var failure: Failure {
        var nextStep: String?
        if case .authenticationRequired(let methods) = self, methods.contains(.passcode) {
            nextStep = "A script can add --passcode-file FILE."
        }
        return Failure(
            qualifiedName: wire.0, parameters: wire.1, cause: description, nextStep: nextStep, status: exitStatus)
    }

    private var exitStatus: ExitStatus {
        switch self {
        case .keyNotFound, .secretNotFound, .promptNotFound: .notFound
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
}

extension Failure {
    /// The next step after an error that nothing else explains.
    package static let seeDoctor: String = "Run 'keystorectl doctor' to look for the cause."
}
