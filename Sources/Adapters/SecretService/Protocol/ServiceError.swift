import DBus
import KeystoreAPI

/// An error as a client gets it.
struct ServiceError: Error, CustomStringConvertible {
    static let isLockedName: String = "org.freedesktop.Secret.Error.IsLocked"
    static let isLocked: ServiceError = ServiceError(name: isLockedName, KeystoreError.deviceLocked.description)
    static let noSession: ServiceError = ServiceError(
        name: "org.freedesktop.Secret.Error.NoSession", "This client has no such session. Call OpenSession first.")
    static let noSuchObject: ServiceError = ServiceError(
        name: "org.freedesktop.Secret.Error.NoSuchObject", "There is no such item or collection.")

    /// The errors that D-Bus itself defines.
    enum Standard: String {
        case invalidArguments = "InvalidArgs"
        case notSupported = "NotSupported"
        case limitsExceeded = "LimitsExceeded"
        case accessDenied = "AccessDenied"
        case unknownMethod = "UnknownMethod"
        case unknownInterface = "UnknownInterface"
        case unknownProperty = "UnknownProperty"
        case propertyReadOnly = "PropertyReadOnly"
    }

    let name: String
    let description: String

    init(_ error: Standard, _ description: String) {
        self.init(name: "org.freedesktop.DBus.Error.\(error.rawValue)", description)
    }

    private init(name: String, _ description: String) {
        self.name = name
        self.description = description
    }

    /// Whatever the client is not to blame for becomes `NoReply`, which alone Chromium takes for temporary. After any other
    /// error it may give up its saved passwords.
    init(_ error: any Error) {
        switch error {
        case let error as ServiceError: self = error
        case KeystoreError.secretNotFound: self = .noSuchObject
        case KeystoreError.deviceLocked, KeystoreError.authenticationRequired: self = .isLocked
        case KeystoreError.invalidParameter: self.init(.invalidArguments, "\(error)")
        case KeystoreError.limitExceeded where (error as? KeystoreError)?.mayPass == false:
            self.init(.limitsExceeded, "\(error)")
        default: self.init(name: BusError.noReply, "\(error)")
        }
    }
}

extension KeystoreError {
    /// The daemon has done nothing, and might serve the same call a moment later.
    var mayPass: Bool {
        switch self {
        case .unreachable, .backendUnavailable: true
        case .limitExceeded(let what, _): Limits.Passing(rawValue: what) != nil
        default: false
        }
    }
}
