import CommandKit
import Cryptography
import Database
import JSON
import POSIX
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
    /// A file or a library failed.
    case system(reason: String)

    /// Keeps the errors of modules that callers cannot import from reaching them.
    static func translating<Value>(_ work: () throws -> Value) throws -> Value {
        do {
            return try work()
        } catch CryptographyError.notAuthentic {
            throw damaged(reason: "an entry is not authentic")
        } catch let error as DatabaseError {
            throw error.kind == .damaged
                ? damaged(reason: error.description) : error.kind == .busy ? busy : system(reason: error.description)
        } catch let error as JSONError {
            throw damaged(reason: error.description)
        } catch let error as SealedStreamError {
            switch error {
            case .damaged, .notSealed, .unknownVersion: throw damaged(reason: "a document was changed or cut short")
            case .outOfRange, .tooLong: throw invalidArgument(reason: error.description)
            default: throw system(reason: error.description)
            }
        } catch KeystoreError.leaseExpired {
            throw stale
        } catch let error where error is SystemError || error is CryptographyError {
            throw system(reason: "\(error)")
        }
    }
}
