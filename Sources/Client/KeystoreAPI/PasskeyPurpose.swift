import KeystoreJSON

/// What the passkey authenticator asks the user for. It gives this to the daemon as a call's reason, and the prompter
/// reads it back.
///
/// In a reason the site is one word and the user's name comes last, so neither can pass for another part.
package struct PasskeyPurpose: Equatable, Sendable {
    /// Each is the start of a reason, which the site follows.
    package enum Action: String, CaseIterable, Sendable {
        case register = "Make a passkey for "
        case logIn = "Log in to "
        /// The user has more accounts at the site.
        case logInOrSkip = "Deny moves to the next account. Log in to "
        case tellAbsent = "Say that there is no passkey here for "
        case tellPresent = "Say that there already is a passkey here for "
        case touch = "Choose this security key for "
    }

    /// With the longest of both, a reason still fits `Limits.reason`.
    package static let siteLimit: Int = 80
    package static let userLimit: Int = 64
    private static let joint: String = " as "

    package let action: Action
    package let site: String
    /// Empty if the request names none.
    package let user: String

    package init(_ action: Action, site: String, user: String = "") {
        self.action = action
        self.site = String(String.UnicodeScalarView(site.unicodeScalars.map { $0.properties.isWhitespace ? "_" : $0 }))
        self.user = user
    }

    /// Nil unless `reason` is exactly what some purpose would write.
    package init?(reason: String) {
        guard let action = Action.allCases.first(where: { reason.utf8.starts(with: $0.rawValue.utf8) }) else {
            return nil
        }
        let rest = reason.utf8.dropFirst(action.rawValue.utf8.count)
        let site = rest.prefix { $0 != UInt8(ascii: " ") }
        let user = rest.dropFirst(site.count + Self.joint.utf8.count)
        self.init(action, site: String(decoding: site, as: UTF8.self), user: String(decoding: user, as: UTF8.self))
        guard self.reason.isIdentical(to: reason) else { return nil }
    }

    package var reason: String { action.rawValue + site + (user.isEmpty ? "" : Self.joint + user) }
}
