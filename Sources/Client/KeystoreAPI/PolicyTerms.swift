import KeystoreJSON

/// In which lock states of its user a key works.
public struct Accessibility: Term, JSONCodable {
    public static let always: Accessibility = Accessibility(rawValue: "always")
    /// From the user's first unlock until the daemon stops.
    public static let afterFirstUnlock: Accessibility = Accessibility(rawValue: "afterFirstUnlock")
    /// Only while the user is unlocked.
    public static let whenUnlocked: Accessibility = Accessibility(rawValue: "whenUnlocked")
    public static let allCases: [Accessibility] = [.always, .afterFirstUnlock, .whenUnlocked]

    public let rawValue: String

    public init(rawValue: String) { self.rawValue = rawValue }
}

/// A way for the user to approve a use of a key.
public struct AuthenticationMethod: Term, JSONCodable {
    public static let passcode: AuthenticationMethod = AuthenticationMethod(rawValue: "passcode")
    public static let fingerprint: AuthenticationMethod = AuthenticationMethod(rawValue: "fingerprint")
    /// The desktop's own dialog.
    public static let polkit: AuthenticationMethod = AuthenticationMethod(rawValue: "polkit")
    /// Allow or Deny, with no secret. It shows that someone is there, and not who.
    public static let presence: AuthenticationMethod = AuthenticationMethod(rawValue: "presence")
    public static let allCases: [AuthenticationMethod] = [.passcode, .fingerprint, .polkit, .presence]
    /// Those that show who approves. No other meets a demand for authentication that names no method.
    package static let verifying: [AuthenticationMethod] = [.passcode, .fingerprint, .polkit]

    public let rawValue: String

    public init(rawValue: String) { self.rawValue = rawValue }
}

/// What stands behind a restriction.
public struct Enforcer: Term, JSONCodable {
    /// The chip refuses, whatever software asks.
    public static let tpm: Enforcer = Enforcer(rawValue: "tpm")
    /// The key cannot be decrypted without a secret that is absent.
    public static let cryptography: Enforcer = Enforcer(rawValue: "cryptography")
    /// The daemon refuses. Root can get round it.
    public static let daemon: Enforcer = Enforcer(rawValue: "daemon")
    public static let allCases: [Enforcer] = [.tpm, .cryptography, .daemon]

    public let rawValue: String

    public init(rawValue: String) { self.rawValue = rawValue }
}

/// Why a key will never work again.
public struct InvalidationReason: Term, JSONCodable {
    public static let pinAttemptsSpent: InvalidationReason = InvalidationReason(rawValue: "pinAttemptsSpent")
    public static let fingerprintsChanged: InvalidationReason = InvalidationReason(rawValue: "fingerprintsChanged")
    /// The TPM no longer holds the counter for its PIN.
    public static let guardLost: InvalidationReason = InvalidationReason(rawValue: "guardLost")
    /// Its record was changed outside the daemon.
    public static let damaged: InvalidationReason = InvalidationReason(rawValue: "damaged")
    public static let allCases: [InvalidationReason] = [.pinAttemptsSpent, .fingerprintsChanged, .guardLost, .damaged]

    public let rawValue: String

    public init(rawValue: String) { self.rawValue = rawValue }
}

/// How a prompt ended without an approval.
public struct AuthenticationFailure: Term, JSONCodable {
    public static let refused: AuthenticationFailure = AuthenticationFailure(rawValue: "refused")
    public static let cancelled: AuthenticationFailure = AuthenticationFailure(rawValue: "cancelled")
    public static let timedOut: AuthenticationFailure = AuthenticationFailure(rawValue: "timedOut")
    public static let allCases: [AuthenticationFailure] = [.refused, .cancelled, .timedOut]

    public let rawValue: String

    public init(rawValue: String) { self.rawValue = rawValue }
}
