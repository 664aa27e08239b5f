/// Why a call failed. Most cases mirror the protocol's errors; the last ones arise in the client.
///
/// Later releases may add cases. `description` gives the cause and the next step, and is safe to show on a terminal.
@nonexhaustive
public enum KeystoreError: Error, Hashable, Sendable {
    /// The caller has no key of this name.
    case keyNotFound(alias: String)
    /// The name is taken. From `createKeyIfAbsent`: by a key that differs from the one asked for.
    case keyExists(alias: String)
    /// The key was made for another operation.
    case wrongPurpose(alias: String)
    /// The key will never work again.
    case keyInvalidated(alias: String, reason: InvalidationReason)
    /// The time is outside the key's `notBefore` and `notAfter`.
    case keyNotValidNow(alias: String)
    /// The key has been used `maxUses` times.
    case keyUsedUp(alias: String)
    /// A PCR that the key is bound to has another value.
    case platformStateChanged(alias: String)
    /// The key's owner holds no live lease.
    case leaseExpired(alias: String)
    /// The daemon did not accept a lease.
    case leaseRejected(reason: String)
    /// The key needs its user to be unlocked.
    case deviceLocked
    /// The key needs its PIN.
    case pinRequired(alias: String)
    /// The PIN is not the key's.
    case wrongPin(attemptsLeft: Int)
    /// Too many wrong guesses were made lately. This one was not tested.
    case throttled(retrySeconds: Int)
    /// The user has no passcode, and the call needs one.
    case passcodeNotSet
    /// The user must approve, and none of the key's methods can ask them.
    case authenticationRequired(methods: [AuthenticationMethod])
    /// The user was asked, and did not approve.
    case authenticationFailed(reason: AuthenticationFailure)
    /// The sealed bytes or the context differ from those that this key sealed, or it cannot decrypt a ciphertext.
    case unsealFailed
    /// This daemon or this machine cannot do what was asked.
    case unsupported(what: String)
    /// A size or a count is past its limit.
    case limitExceeded(what: String, limit: Int)
    /// The TPM or the disk cannot serve now. Nothing was changed.
    case backendUnavailable(reason: String)
    /// The passcode is not the user's.
    case wrongPasscode(attemptsLeft: Int)
    /// The passcode no longer works. Only the recovery code does.
    case passcodeBlocked
    /// The recovery code is not the user's, or not the kit's.
    case wrongRecoveryCode
    /// The prompt has ended, or never was.
    case promptNotFound(id: String)
    /// No server has certified the caller's attestation key for this scope.
    case attestationKeyNotCertified(scope: String)
    /// The credential is not for this TPM and this attestation key.
    case credentialRejected
    /// The caller has no secret of this name, or the secret has no earlier value.
    case secretNotFound(name: String)
    /// The name is taken, and the call expected it to be free.
    case secretExists(name: String)
    /// The secret's record was changed in the store. It can only be deleted.
    case secretDamaged(name: String)
    /// The first line of a recovery kit was changed.
    case kitDamaged
    /// The user has no recovery code that could open a kit.
    case recoveryCodeNotSet
    /// A field of the call is missing, unknown or malformed.
    case invalidParameter(parameter: String, reason: String?)
    /// The caller may not do this.
    case permissionDenied(reason: String?)
    /// The daemon does not have this interface.
    case interfaceNotFound(interface: String)
    /// The interface does not have this method.
    case methodNotFound(method: String)
    /// The interface has this method, and this daemon does not offer it.
    case methodNotImplemented(method: String)
    /// The method replies many times, and was called without `more`.
    case expectedMore
    /// An error of a newer daemon, by its qualified name.
    case unknown(name: String)

    /// No daemon accepts connections at `socket`. Nothing was sent.
    case unreachable(socket: String, reason: String)
    /// The connection ended before the reply came. The call may have taken effect.
    case connectionLost(reason: String)
    /// The reply is not what the protocol promises.
    case malformedReply(reason: String)
    /// The task was cancelled. The call may have taken effect.
    case cancelled
}
