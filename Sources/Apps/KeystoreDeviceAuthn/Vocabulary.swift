@_exported import enum KeystoreAppAPI.UserVerification

/// The numbers in a flow's messages and labels.
package enum MessageID {
    /// The label of an enrolled key.
    package static let keyLabel: Int = 1_050_021
    package static let invalidRequest: Int = 4_000_001
    package static let wrongPassword: Int = 4_000_006
    package static let wrongInvitation: Int = 4_000_016
    /// Every failed login with a device key.
    package static let deviceRefused: Int = 4_000_044
}

/// The ids of the errors on which a client acts.
package enum ErrorID: String, Sendable {
    case sessionAlreadyAvailable = "session_already_available"
    case sessionInactive = "session_inactive"
    case firstFactorRequired = "session_aal1_required"
    case refreshRequired = "session_refresh_required"
    case secondFactorRequired = "session_aal2_required"
    case identityMismatch = "security_identity_mismatch"
    case flowExpired = "self_service_flow_expired"
    case attestationRefused = "attestation_refused"
    case notAdmitted = "session_not_admitted"
}

/// How a browser gets a session's cookie.
package enum BrowserEntry {
    /// Where a device asks for a link.
    package static let linksRoute: String = "/device/browser-links"
    /// The link's path, at the app's origin.
    package static let route: String = "/.devicebind/enter"
}
