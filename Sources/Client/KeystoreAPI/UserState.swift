import KeystoreJSON

/// A user's lock and passcode.
public struct UserState: Codable, Hashable, Sendable {
    /// `whenUnlocked` keys do not work now.
    public package(set) var locked: Bool
    /// `afterFirstUnlock` keys work.
    public package(set) var unlockedSinceStart: Bool
    /// Whether unlocking takes a passcode.
    public package(set) var hasPasscode: Bool = false
    /// How many wrong passcodes it takes to block it. At 0, only the recovery code helps.
    public package(set) var attemptsLeft: Int?
    /// What counts those attempts: `tpm` or `daemon`.
    public package(set) var attemptsEnforcedBy: Enforcer?
    /// Set while the next attempt has to wait.
    public package(set) var retrySeconds: Int?

    /// Set if the user has said that the passcode is their login password, so that logging in unlocks.
    public package(set) var followsLogin: LoginFollowing?
    /// Whether a prompter runs that serves all of the user's programs.
    package var hasPrompter: Bool = false

    package init(locked: Bool, unlockedSinceStart: Bool) {
        self.locked = locked
        self.unlockedSinceStart = unlockedSinceStart
    }
}

extension UserState: JSONObject, JSONEncodable {
    package init(from fields: inout Fields) throws(JSONError) {
        locked = try fields.required("locked")
        unlockedSinceStart = try fields.required("unlockedSinceStart")
        hasPasscode = try fields.required("hasPasscode")
        attemptsLeft = try fields.optional("attemptsLeft")
        attemptsEnforcedBy = try fields.optional("attemptsEnforcedBy")
        retrySeconds = try fields.optional("retrySeconds")
        followsLogin = try fields.optional("followsLogin")
        hasPrompter = try fields.optional("hasPrompter") ?? false
    }

    package var json: JSON {
        JSON([
            "locked": locked, "unlockedSinceStart": unlockedSinceStart, "hasPasscode": hasPasscode,
            "attemptsLeft": attemptsLeft, "attemptsEnforcedBy": attemptsEnforcedBy, "retrySeconds": retrySeconds,
            "followsLogin": followsLogin, "hasPrompter": hasPrompter ? true : nil,
        ])
    }
}

/// Whether login passwords are tried as a user's passcode.
public struct LoginFollowing: Term, JSONCodable {
    /// Each login password is tried.
    public static let active: LoginFollowing = LoginFollowing(rawValue: "active")
    /// One did not match. None is tried until the user has given the right passcode.
    public static let paused: LoginFollowing = LoginFollowing(rawValue: "paused")
    /// Those that this release knows.
    public static let allCases: [LoginFollowing] = [.active, .paused]

    /// The word that the protocol uses.
    public let rawValue: String

    /// Takes any word, known or not.
    public init(rawValue: String) { self.rawValue = rawValue }
}
