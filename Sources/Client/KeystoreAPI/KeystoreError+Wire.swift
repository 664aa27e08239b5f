import KeystoreJSON

/// The errors as they travel.
extension KeystoreError {
    private static let keys: String = "io.keystored.Keys."
    private static let user: String = "io.keystored.User."
    private static let attestation: String = "io.keystored.Attestation."
    private static let secrets: String = "io.keystored.Secrets."
    private static let recovery: String = "io.keystored.Recovery."
    private static let varlink: String = "org.varlink.service."
    /// The daemon sends none of these. They name the client's own errors in `--json` output.
    private static let client: String = "io.keystored.Client."

    /// The qualified name, and the parameters.
    package var wire: (name: String, parameters: JSON) {
        switch self {
        case .keyNotFound(let alias): (Self.keys + "KeyNotFound", JSON(["alias": alias]))
        case .keyExists(let alias): (Self.keys + "KeyExists", JSON(["alias": alias]))
        case .wrongPurpose(let alias): (Self.keys + "WrongPurpose", JSON(["alias": alias]))
        case .keyInvalidated(let alias, let reason):
            (Self.keys + "KeyInvalidated", JSON(["alias": alias, "reason": reason]))
        case .keyNotValidNow(let alias): (Self.keys + "KeyNotValidNow", JSON(["alias": alias]))
        case .keyUsedUp(let alias): (Self.keys + "KeyUsedUp", JSON(["alias": alias]))
        case .platformStateChanged(let alias): (Self.keys + "PlatformStateChanged", JSON(["alias": alias]))
        case .leaseExpired(let alias): (Self.keys + "LeaseExpired", JSON(["alias": alias]))
        case .leaseRejected(let reason): (Self.keys + "LeaseRejected", JSON(["reason": reason]))
        case .deviceLocked: (Self.keys + "DeviceLocked", JSON([:]))
        case .pinRequired(let alias): (Self.keys + "PinRequired", JSON(["alias": alias]))
        case .wrongPin(let attemptsLeft): (Self.keys + "WrongPin", JSON(["attemptsLeft": attemptsLeft]))
        case .throttled(let retrySeconds): (Self.keys + "Throttled", JSON(["retrySeconds": retrySeconds]))
        case .passcodeNotSet: (Self.keys + "PasscodeNotSet", JSON([:]))
        case .authenticationRequired(let methods): (Self.keys + "AuthenticationRequired", JSON(["methods": methods]))
        case .authenticationFailed(let reason): (Self.keys + "AuthenticationFailed", JSON(["reason": reason]))
        case .unsealFailed: (Self.keys + "UnsealFailed", JSON([:]))
        case .unsupported(let what): (Self.keys + "Unsupported", JSON(["what": what]))
        case .limitExceeded(let what, let limit): (Self.keys + "LimitExceeded", JSON(["what": what, "limit": limit]))
        case .backendUnavailable(let reason): (Self.keys + "BackendUnavailable", JSON(["reason": reason]))
        case .wrongPasscode(let attemptsLeft): (Self.user + "WrongPasscode", JSON(["attemptsLeft": attemptsLeft]))
        case .passcodeBlocked: (Self.user + "PasscodeBlocked", JSON([:]))
        case .wrongRecoveryCode: (Self.user + "WrongRecoveryCode", JSON([:]))
        case .promptNotFound(let id): (Self.user + "PromptNotFound", JSON(["id": id]))
        case .attestationKeyNotCertified(let scope):
            (Self.attestation + "AttestationKeyNotCertified", JSON(["scope": scope]))
        case .credentialRejected: (Self.attestation + "CredentialRejected", JSON([:]))
        case .secretNotFound(let name): (Self.secrets + "SecretNotFound", JSON(["name": name]))
        case .secretExists(let name): (Self.secrets + "SecretExists", JSON(["name": name]))
        case .secretDamaged(let name): (Self.secrets + "SecretDamaged", JSON(["name": name]))
        case .kitDamaged: (Self.recovery + "KitDamaged", JSON([:]))
        case .recoveryCodeNotSet: (Self.recovery + "RecoveryCodeNotSet", JSON([:]))
        case .invalidParameter(let parameter, let reason):
            (Self.varlink + "InvalidParameter", JSON(["parameter": parameter, "reason": reason]))
        case .permissionDenied(let reason): (Self.varlink + "PermissionDenied", JSON(["reason": reason]))
        case .interfaceNotFound(let interface): (Self.varlink + "InterfaceNotFound", JSON(["interface": interface]))
        case .methodNotFound(let method): (Self.varlink + "MethodNotFound", JSON(["method": method]))
        case .methodNotImplemented(let method): (Self.varlink + "MethodNotImplemented", JSON(["method": method]))
        case .expectedMore: (Self.varlink + "ExpectedMore", JSON([:]))
        case .unreachable(let socket, let reason):
            (Self.client + "Unreachable", JSON(["socket": socket, "reason": reason]))
        case .connectionLost(let reason): (Self.client + "ConnectionLost", JSON(["reason": reason]))
        case .malformedReply(let reason): (Self.client + "MalformedReply", JSON(["reason": reason]))
        case .cancelled: (Self.client + "Cancelled", JSON([:]))
        case .unknown(let name): (name, JSON([:]))
        }
    }

    package init(name: String, parameters: JSON) throws(JSONError) {
        var fields = try Fields(parameters, .ignoreUnknown)
        self =
            switch name {
            case Self.keys + "KeyNotFound": try .keyNotFound(alias: fields.required("alias"))
            case Self.keys + "KeyExists": try .keyExists(alias: fields.required("alias"))
            case Self.keys + "WrongPurpose": try .wrongPurpose(alias: fields.required("alias"))
            case Self.keys + "KeyInvalidated":
                try .keyInvalidated(alias: fields.required("alias"), reason: fields.required("reason"))
            case Self.keys + "KeyNotValidNow": try .keyNotValidNow(alias: fields.required("alias"))
            case Self.keys + "KeyUsedUp": try .keyUsedUp(alias: fields.required("alias"))
            case Self.keys + "PlatformStateChanged": try .platformStateChanged(alias: fields.required("alias"))
            case Self.keys + "LeaseExpired": try .leaseExpired(alias: fields.required("alias"))
            case Self.keys + "LeaseRejected": try .leaseRejected(reason: fields.required("reason"))
            case Self.keys + "DeviceLocked": .deviceLocked
            case Self.keys + "PinRequired": try .pinRequired(alias: fields.required("alias"))
            case Self.keys + "WrongPin": try .wrongPin(attemptsLeft: fields.required("attemptsLeft"))
            case Self.keys + "Throttled": try .throttled(retrySeconds: fields.required("retrySeconds"))
            case Self.keys + "PasscodeNotSet": .passcodeNotSet
            case Self.keys + "AuthenticationRequired": try .authenticationRequired(methods: fields.required("methods"))
            case Self.keys + "AuthenticationFailed": try .authenticationFailed(reason: fields.required("reason"))
            case Self.keys + "UnsealFailed": .unsealFailed
            case Self.keys + "Unsupported": try .unsupported(what: fields.required("what"))
            case Self.keys + "LimitExceeded":
                try .limitExceeded(what: fields.required("what"), limit: fields.required("limit"))
            case Self.keys + "BackendUnavailable": try .backendUnavailable(reason: fields.required("reason"))
            case Self.user + "WrongPasscode": try .wrongPasscode(attemptsLeft: fields.required("attemptsLeft"))
            case Self.user + "PasscodeBlocked": .passcodeBlocked
            case Self.user + "WrongRecoveryCode": .wrongRecoveryCode
            case Self.user + "PromptNotFound": try .promptNotFound(id: fields.required("id"))
            case Self.attestation + "AttestationKeyNotCertified":
                try .attestationKeyNotCertified(scope: fields.required("scope"))
            case Self.attestation + "CredentialRejected": .credentialRejected
            case Self.secrets + "SecretNotFound": try .secretNotFound(name: fields.required("name"))
            case Self.secrets + "SecretExists": try .secretExists(name: fields.required("name"))
            case Self.secrets + "SecretDamaged": try .secretDamaged(name: fields.required("name"))
            case Self.recovery + "KitDamaged": .kitDamaged
            case Self.recovery + "RecoveryCodeNotSet": .recoveryCodeNotSet
            case Self.varlink + "InvalidParameter":
                try .invalidParameter(parameter: fields.required("parameter"), reason: fields.optional("reason"))
            case Self.varlink + "PermissionDenied": try .permissionDenied(reason: fields.optional("reason"))
            case Self.varlink + "InterfaceNotFound": try .interfaceNotFound(interface: fields.required("interface"))
            case Self.varlink + "MethodNotFound": try .methodNotFound(method: fields.required("method"))
            case Self.varlink + "MethodNotImplemented": try .methodNotImplemented(method: fields.required("method"))
            case Self.varlink + "ExpectedMore": .expectedMore
            default: .unknown(name: name)
            }
    }
}
