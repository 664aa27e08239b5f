import KeystoreCryptography
import KeystoreDatabase
import KeystoreJSON
import KeystorePOSIX
import SealedStream

extension VaultError {
    /// Keeps the errors of modules that callers cannot import from reaching them.
    static func translating<Value>(_ work: () throws -> Value) throws -> Value {
        do {
            return try work()
        } catch CryptographyError.notAuthentic {
            throw damaged(reason: "an entry is not authentic")
        } catch let error as DatabaseError {
            switch error.kind {
            case .damaged: throw damaged(reason: error.description)
            case .busy:
                try Cancellation.check()
                throw busy
            default: throw diskFailed(reason: "cannot use vault.db: \(error)")
            }
        } catch let error as JSONError {
            throw damaged(reason: error.description)
        } catch let error as SealedStreamError {
            switch error {
            case .damaged, .notSealed, .unknownVersion: throw damaged(reason: "a document was changed or cut short")
            case .cancelled: throw CancellationError()
            case .outOfRange, .tooLong: throw invalidArgument(reason: error.description)
            case .inputOutput(let action, let code): throw VaultError(SystemError(action, code: code))
            default: throw system(reason: error.description)
            }
        } catch KeystoreError.leaseExpired {
            throw stale
        } catch let error as SystemError {
            throw error.isCancellation ? CancellationError() : VaultError(error)
        } catch let error as CryptographyError {
            throw system(reason: "\(error)")
        }
    }

    private init(_ error: SystemError) {
        self = error.isDiskFailure ? .diskFailed(reason: error.description) : .system(reason: error.description)
    }
}
