import KeystoreAPI

/// What the policy files say, taken together. The defaults are those of an empty folder.
package struct Configuration: Equatable, Sendable {
    /// Nil is `auto`.
    package var backend: BackendKind?
    package var maxKeys: Int = Limits.defaultKeys
    package var maxConnections: Int = Limits.defaultConnections
    package var maxTPMGuards: Int = 8
    /// The seconds to wait after the fifth wrong guess, the sixth and so on. The last one repeats. Never empty.
    package var retryDelays: [Int] = [30, 60, 300, 900, 3600]
    /// The gids of which a caller needs one. Empty admits everyone.
    package var allowedGroups: [UInt32] = []
    package var requirements: Requirements = Requirements()
    package var apps: [AppRule] = []

    package init() {}
}

/// What a new key must be. Nil leaves a matter to the `[Keystore]` section, and there it asks nothing.
package struct Requirements: Equatable, Sendable {
    /// The weakest level that will do.
    package var securityLevel: SecurityLevel?
    /// The weakest accessibility that will do.
    package var accessibility: Accessibility?
    /// A key must have authentication, by none but these methods. Empty asks nothing.
    package var authentication: [AuthenticationMethod]?
    package var allowsAttestation: Bool?

    package init() {}
}

/// An `[App NAME]` section.
package struct AppRule: Equatable, Sendable {
    package enum Match: Hashable, Sendable {
        /// A system unit. Its owner is `unit:` and the unit's name.
        case unit(String)
        /// Its owner is the caller's uid and this id.
        case appID(String)
        /// Its owner is the caller's uid and the section's name.
        case securityLabel(String)
    }

    package let name: String
    package let match: Match
    package var requirements: Requirements

    package init(name: String, match: Match, requirements: Requirements = Requirements()) {
        self.name = name
        self.match = match
        self.requirements = requirements
    }
}
