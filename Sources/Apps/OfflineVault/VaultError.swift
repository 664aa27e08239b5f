import KeystoreCryptography
import KeystoreDatabase
import KeystoreJSON
import KeystorePOSIX
import SealedStream

/// Why a vault's call failed. Later releases may add cases. `description` gives the cause and the next step.
@nonexhaustive
public enum VaultError: Error, Hashable, Sendable {
    /// There is no vault in the folder.
    case notEnrolled
    case alreadyEnrolled
    /// The lease has ended.
    case stale
    /// The vault has locked since it was unlocked.
    case locked
    /// The server has removed this device, and the vault is destroyed.
    case revoked
    /// The keystore does not hold the vault's keys, so no guess was tested.
    case otherDevice
    /// `attemptsLeft` is nil where nothing is counted.
    case wrongSecret(Factor, attemptsLeft: Int?)
    /// Its attempts are spent, or the user's prints have changed.
    case factorLost(Factor)
    /// The vault does not have it.
    case noSuchFactor(Factor)
    /// The server's policy forbids it.
    case factorNotAllowed(Factor)
    /// The text cannot be this factor. No attempt was spent.
    case unacceptableSecret(reason: String)
    case needsTPM
    /// The TPM cannot count wrong guesses at the new secret. See `Vault.allowsDaemonCount`.
    case needsTPMGuard(Factor, reason: String)
    /// A recovery needs a new sign-in, with the password of the identity that the vault is leased to.
    case signInRequired
    /// The call is for a leased vault.
    case notLeased
    /// The account no longer has the key that the vault was leased to.
    case deviceKeyChanged
    /// The server's answer is not the pinned issuer's. Nothing was changed.
    case untrustedAnswer(reason: String)
    case notFound(name: String, field: String?)
    /// The name is a document's and a record was wanted, or the other way round.
    case wrongKind(name: String)
    /// Something in the folder was changed, moved or cut.
    case damaged(reason: String)
    case newerFormat(version: Int)
    /// Another process is changing the vault.
    case busy
    case invalidArgument(reason: String)
    /// The disk is full, read-only or failing. If only its last step failed, the call has taken effect.
    case diskFailed(reason: String)
    /// The call took effect, and a key that it retired still exists. The next unlock deletes it.
    case cleanupFailed(reason: String)
    /// A file or a library failed otherwise.
    case system(reason: String)

    /// Keeps the errors of modules that callers cannot import from reaching them.
    static func translating<Value>(_ work: () throws -> Value) throws -> Value {
        do {
            return try work()
        } catch CryptographyError.notAuthentic {
            throw damaged(reason: "an entry is not authentic")
        } catch let error as DatabaseError {
            switch error.kind {
            case .damaged: throw damaged(reason: error.description)
            case .busy: throw busy
            default: throw diskFailed(reason: "cannot use vault.db: \(error)")
            }
        } catch let error as JSONError {
            throw damaged(reason: error.description)
        } catch let error as SealedStreamError {
            switch error {
            case .damaged, .notSealed, .unknownVersion: throw damaged(reason: "a document was changed or cut short")
            case .outOfRange, .tooLong: throw invalidArgument(reason: error.description)
            case .inputOutput(let action, let code): throw VaultError(SystemError(action, code: code))
            default: throw system(reason: error.description)
            }
        } catch KeystoreError.leaseExpired {
            throw stale
        } catch let error as SystemError {
            throw VaultError(error)
        } catch let error as CryptographyError {
            throw system(reason: "\(error)")
        }
    }

    private init(_ error: SystemError) {
        self = error.isDiskFailure ? .diskFailed(reason: error.description) : .system(reason: error.description)
    }
}
