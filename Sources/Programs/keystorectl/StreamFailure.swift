import CommandKit
import KeystoreCommands
import KeystorePOSIX
import SealedStream

extension SealedStreamError: Explained {
    package var failure: Failure {
        let cause = description
        return switch self {
        case .inputOutput(let action, let code):
            SystemError(action, code: code).failure
        case .notSealed:
            Failure("DamagedInput", cause: cause, nextStep: "Give a file that 'keystorectl seal' wrote.")
        case .unknownVersion:
            Failure("DamagedInput", cause: cause, nextStep: "Use a keystorectl as new as the one that sealed it.")
        case .damaged, .invalidKey:
            Failure("DamagedInput", cause: cause, nextStep: "Discard any output, and use another copy of the file.")
        case .tooLong:
            Failure(cause: cause, nextStep: "Split it.")
        case .outOfRange, .cryptography, .cancelled:
            Failure(cause: cause, nextStep: Failure.seeDoctor)
        }
    }
}
