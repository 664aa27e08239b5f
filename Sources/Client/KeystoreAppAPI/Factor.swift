import KeystoreAPI
import KeystoreJSON

/// A way to unlock a vault. Each opens all of it.
@nonexhaustive
public enum Factor: String, CaseIterable, Codable, Sendable {
    /// Or the app passcode in its place. Ten failures in a row end it.
    case password
    /// Three failures in a row remove it, unless the policy names another number.
    case pin
    /// A change in the user's enrolled prints removes it.
    case fingerprint
    /// Only a local vault has one.
    case recoveryKey = "recovery"
}

/// What a vault's `Factor.password` is. It is fixed when the vault is made.
@nonexhaustive
public enum PasswordKind: String, Codable, Sendable {
    /// A password of the user's choice.
    case password
    /// For a user who signed in without a password.
    case appPasscode

    /// The fewest characters that a new one may have.
    public var minimumLength: Int { self == .password ? 8 : 10 }

    package var words: String { self == .password ? "password" : "app passcode" }
}

/// A factor that works on this device.
public struct FactorStatus: Codable, Hashable, Sendable {
    /// Which one it is.
    public let factor: Factor
    /// Where its keystore key lives. A recovery key has none.
    public let securityLevel: SecurityLevel?
    /// What counts the failures, or checks the finger. Tell the user if a counter is only the `daemon`'s.
    public let enforcedBy: Enforcer
    /// How many failures in a row would end it. Nil where none are counted.
    public let attemptsLeft: Int?

    package init(_ factor: Factor, _ key: Key?) {
        self.factor = factor
        securityLevel = key?.securityLevel
        attemptsLeft = key?.pinAttemptsLeft
        enforcedBy =
            key.map { $0.enforcedBy[factor == .fingerprint ? "authentication" : "pinAttempts"] ?? .daemon }
            ?? .cryptography
    }
}

extension FactorStatus: JSONEncodable {
    package var json: JSON {
        JSON([
            "factor": factor.rawValue, "securityLevel": securityLevel, "enforcedBy": enforcedBy,
            "attemptsLeft": attemptsLeft,
        ])
    }
}
