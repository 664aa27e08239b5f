import KeystoreJSON

/// In which lock states of its user a key works.
public struct Accessibility: Term, JSONCodable {
    /// Whether or not the user is locked.
    public static let always: Accessibility = Accessibility(rawValue: "always")
    /// From the user's first unlock until the daemon stops.
    public static let afterFirstUnlock: Accessibility = Accessibility(rawValue: "afterFirstUnlock")
    /// Only while the user is unlocked.
    public static let whenUnlocked: Accessibility = Accessibility(rawValue: "whenUnlocked")
    /// Those that this release knows.
    public static let allCases: [Accessibility] = [.always, .afterFirstUnlock, .whenUnlocked]

    /// The word that the protocol uses.
    public let rawValue: String

    /// Takes any word, known or not.
    public init(rawValue: String) { self.rawValue = rawValue }
}

/// A way for the user to approve a use of a key.
public struct AuthenticationMethod: Term, JSONCodable {
    /// The keystore's passcode.
    public static let passcode: AuthenticationMethod = AuthenticationMethod(rawValue: "passcode")
    /// A finger that is enrolled with fprintd.
    public static let fingerprint: AuthenticationMethod = AuthenticationMethod(rawValue: "fingerprint")
    /// The desktop's own dialog.
    public static let polkit: AuthenticationMethod = AuthenticationMethod(rawValue: "polkit")
    /// Allow or Deny, with no secret. It shows that someone is there, and not who.
    public static let presence: AuthenticationMethod = AuthenticationMethod(rawValue: "presence")
    /// Those that this release knows.
    public static let allCases: [AuthenticationMethod] = [.passcode, .fingerprint, .polkit, .presence]
    /// Those that show who approves. No other meets a demand for authentication that names no method.
    package static let verifying: [AuthenticationMethod] = [.passcode, .fingerprint, .polkit]

    /// The word that the protocol uses.
    public let rawValue: String

    /// Takes any word, known or not.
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
    /// Those that this release knows.
    public static let allCases: [Enforcer] = [.tpm, .cryptography, .daemon]

    /// The word that the protocol uses.
    public let rawValue: String

    /// Takes any word, known or not.
    public init(rawValue: String) { self.rawValue = rawValue }
}

/// Why a key will never work again.
public struct InvalidationReason: Term, JSONCodable {
    /// Too many wrong PINs were tried in a row.
    public static let pinAttemptsSpent: InvalidationReason = InvalidationReason(rawValue: "pinAttemptsSpent")
    /// Only a finger could approve it, and the user's prints have changed.
    public static let fingerprintsChanged: InvalidationReason = InvalidationReason(rawValue: "fingerprintsChanged")
    /// The TPM no longer holds the counter for its PIN.
    public static let guardLost: InvalidationReason = InvalidationReason(rawValue: "guardLost")
    /// Its record was changed outside the daemon.
    public static let damaged: InvalidationReason = InvalidationReason(rawValue: "damaged")
    /// Those that this release knows.
    public static let allCases: [InvalidationReason] = [.pinAttemptsSpent, .fingerprintsChanged, .guardLost, .damaged]

    /// The word that the protocol uses.
    public let rawValue: String

    /// Takes any word, known or not.
    public init(rawValue: String) { self.rawValue = rawValue }
}

/// How a prompt ended without an approval.
public struct AuthenticationFailure: Term, JSONCodable {
    /// The user said no, or failed.
    public static let refused: AuthenticationFailure = AuthenticationFailure(rawValue: "refused")
    /// The prompt was dismissed or withdrawn.
    public static let cancelled: AuthenticationFailure = AuthenticationFailure(rawValue: "cancelled")
    /// Nobody answered in time.
    public static let timedOut: AuthenticationFailure = AuthenticationFailure(rawValue: "timedOut")
    /// Those that this release knows.
    public static let allCases: [AuthenticationFailure] = [.refused, .cancelled, .timedOut]

    /// The word that the protocol uses.
    public let rawValue: String

    /// Takes any word, known or not.
    public init(rawValue: String) { self.rawValue = rawValue }
}
