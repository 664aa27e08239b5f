import KeystoreAPI
import KeystoreCore
import KeystoreJSON
import KeystoreVarlink

extension VarlinkReply {
    /// The one place where an error meets the wire.
    init(_ error: any Error) {
        let named: KeystoreError =
            switch error {
            case JSONError.field(let path, let problem):
                .invalidParameter(parameter: path.isEmpty ? "message" : path, reason: problem)
            case JSONError.tooDeep(let limit): .limitExceeded(what: "JSON depth", limit: limit)
            case JSONError.tooManyValues(let limit): .limitExceeded(what: "JSON values in a message", limit: limit)
            case let error as JSONError: .invalidParameter(parameter: "message", reason: "is not JSON: \(error)")
            case KeystoreError.cancelled: .backendUnavailable(reason: "The call was dropped. Try again.")
            default: KeystoreError(error)
            }
        self.init(named.wire.parameters, error: named.wire.name)
    }
}
