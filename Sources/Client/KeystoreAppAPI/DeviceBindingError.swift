/// Why an account's call failed. The keystore's own refusals, `deviceLocked` among them, come as `KeystoreError`.
///
/// Later releases may add cases. `description` gives the cause and the next step, and is safe to show on a terminal.
@nonexhaustive
public enum DeviceBindingError: Error, Hashable, Sendable {
    /// The server refused a login with a PIN. `tries` counts this device's refusals in a row.
    case wrongPIN(tries: Int)
    /// The same, after so many refusals that the server has probably locked the key.
    case probablyLocked(tries: Int)
    /// The text cannot be a PIN, or is too easy to guess. Nothing was sent.
    case unacceptablePIN(reason: String)
    /// The server does not know this identifier with this password.
    case wrongPassword
    /// The invitation is wrong, used or expired.
    case wrongInvitation
    /// The server refused a login with a key that has no PIN.
    case keyRefused
    /// Any other refusal, in the server's words.
    case refused(reason: String)
    /// The server asks for a longer pause than a call waits by itself.
    case throttled(retrySeconds: Int)

    /// The account has no session, or the server has ended it.
    case notSignedIn
    /// Changing keys needs a recent sign-in, and a new key or PIN needs one by password or by an administrator's invitation.
    case signInTooOld
    /// The device's key has not logged in or stepped up for too long to get a lease.
    case keyUnusedTooLong
    /// The session must be at `aal2`.
    case secondFactorRequired
    /// No key that the server still accepts has signed the session.
    case notAdmitted
    /// The call is for an identity with a password, and this one has none.
    case noPassword
    /// The server takes a device key only as a second factor.
    case firstFactorOff
    /// A key that verifies nothing is only ever a second factor.
    case stepUpOnly

    /// The account has no key on this device.
    case notEnrolled
    /// The account has a working key on this device.
    case alreadyEnrolled
    /// The key or its sealed secret is missing from this device, or no longer works.
    case keyLost
    /// The call is for a key with a PIN, and this one has none.
    case noPIN
    /// The identity has no key with this id.
    case unknownDevice(id: String)
    /// The keystore has no TPM for the PIN's sealing key.
    case pinNeedsTPM
    /// The keystore has no TPM to give evidence.
    case evidenceNeedsTPM
    /// The TPM holds no certificate, so `Enrollment.endorsementCertificates` must.
    case noEndorsementCertificate
    /// The server may have enrolled a key at this level. Enrolling again finishes that.
    indirect case enrollmentUnfinished(UserVerification, cause: DeviceBindingError?)
    /// The server may have replaced the PIN's secret. Rotating again finishes that.
    indirect case rotationUnfinished(cause: DeviceBindingError?)
    /// The call took effect, and the keys that it retired still exist. The next call deletes them.
    case cleanupFailed

    /// No server was named, and the account remembers none.
    case noServer
    /// The account's key belongs to this other server.
    case otherServer(url: String)
    /// The account's key belongs to another identity than the one that signed in.
    case otherIdentity
    /// Another call is using the account.
    case busy
    /// The account's file cannot be understood. It was left as it is.
    case damagedState(path: String, reason: String)
    /// A newer release wrote the account's file. It was left as it is.
    case newerFormat(path: String, version: Int)
    /// An argument is malformed.
    case invalidArgument(reason: String)
    /// The disk is full, read-only or failing. If only its last step failed, the call has taken effect.
    case diskFailed(reason: String)
    /// A file or a library failed otherwise.
    case system(reason: String)

    /// No connection was made, so nothing was sent.
    case unreachable(server: String, reason: String)
    /// The server is not the one that the CA or the pinned key names. Nothing was sent.
    case untrusted(server: String, reason: String)
    /// The reply did not come whole and in time. The request may have taken effect.
    case noReply(server: String, reason: String)
    /// The server, or a proxy before it, answered with a status of 500 or more. The request may have taken effect.
    case serverUnavailable(server: String, status: Int)
    /// The reply is not what the protocol promises. The request may have taken effect.
    case badReply(server: String, reason: String)
    /// A flow expired, and so did the one that replaced it.
    case flowExpired

    /// Whether the server may have acted on the request that ended in this error.
    package var leavesOutcomeOpen: Bool {
        switch self {
        case .noReply, .serverUnavailable, .badReply: true
        default: false
        }
    }
}
