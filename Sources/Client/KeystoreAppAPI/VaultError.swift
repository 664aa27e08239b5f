/// Why a vault's call failed. Later releases may add cases. `description` gives the cause and the next step.
@nonexhaustive
public enum VaultError: Error, Hashable, Sendable {
    /// There is no vault in the folder.
    case notEnrolled
    /// There is a vault in the folder already.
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
    /// The keystore has no TPM that can hold the vault's keys.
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
    /// There is no entry of this name or, if `field` is set, the record lacks that field.
    case notFound(name: String, field: String?)
    /// The name is a document's and a record was wanted, or the other way round.
    case wrongKind(name: String)
    /// Something in the folder was changed, moved or cut.
    case damaged(reason: String)
    /// A newer release wrote the vault. It was left as it is.
    case newerFormat(version: Int)
    /// Another process is changing the vault.
    case busy
    /// An argument is malformed.
    case invalidArgument(reason: String)
    /// The disk is full, read-only or failing. If only its last step failed, the call has taken effect.
    case diskFailed(reason: String)
    /// The call took effect, and a key that it retired still exists. The next unlock deletes it.
    case cleanupFailed(reason: String)
    /// A file or a library failed otherwise.
    case system(reason: String)
}
