import KeystorePOSIX

extension KeystoreError: CustomStringConvertible {
    /// One line: the cause, and then the next step.
    public var description: String { explanation.printable }

    private var explanation: String {
        switch self {
        case .keyNotFound(let alias): "There is no key named '\(alias)'. `keystorectl list` shows your keys."
        case .keyExists(let alias): "A key named '\(alias)' exists already. Choose another name, or delete that key."
        case .wrongPurpose(let alias):
            "The key '\(alias)' was made for another purpose. Create a key with the purpose that you need."
        case .keyInvalidated(let alias, let reason):
            "The key '\(alias)' no longer works: \(Self.explain(reason)). Delete it and create a new one."
        case .keyNotValidNow(let alias):
            "The key '\(alias)' is outside its validity dates. Check the clock, or create a new key."
        case .keyUsedUp(let alias): "The key '\(alias)' has too few uses left. Create a new key."
        case .platformStateChanged(let alias):
            "The key '\(alias)' is bound to a boot state that has changed. Boot as before, or create a new key."
        case .leaseExpired(let alias): "The lease on the key '\(alias)' has ended. Reconnect to renew it."
        case .leaseRejected(let reason): "The lease was not accepted: \(reason). Ask its issuer for a new one."
        case .deviceLocked: "The keystore is locked. Run `keystorectl unlock`."
        case .pinRequired(let alias): "The key '\(alias)' needs its PIN. Try again with it."
        case .wrongPin(0): "Wrong PIN, and no attempts are left. Delete the key and create a new one."
        case .wrongPin(let left): "Wrong PIN. Attempts left: \(left)."
        case .throttled(let seconds): "Too many wrong attempts. Try again in \(seconds) s."
        case .passcodeNotSet: "This needs a keystore passcode. Run `keystorectl passcode set`."
        case .authenticationRequired(let methods):
            "This needs approval by \(methods.map(\.rawValue).joined(separator: " or ")), "
                + "and nothing can ask for it. \(Self.wayToAsk(by: methods))"
        case .authenticationFailed(.timedOut): "Nobody answered the prompt in time. Try again."
        case .authenticationFailed(let reason): "The use was not approved (\(reason)). Try again."
        case .unsealFailed:
            "This key did not seal this data with this context, or the data has changed. Check all three."
        case .unsupported(let what): "Not supported: \(what)."
        case .limitExceeded(let what, let limit): "Past the limit of \(limit) for \(what)."
        case .backendUnavailable(let reason): "The keystore cannot serve now: \(reason)"
        case .wrongPasscode(0), .passcodeBlocked:
            "The passcode is blocked. Run `keystorectl passcode recover` with your recovery code."
        case .wrongPasscode(let left): "Wrong passcode. Attempts left: \(left)."
        case .wrongRecoveryCode:
            "Wrong recovery code. A passcode takes the one that was shown last, and a kit the one that it was made under."
        case .promptNotFound: "The prompt has ended."
        case .attestationKeyNotCertified(let scope):
            "\(scope) has not certified your attestation key. Send it `keystorectl endorsement`, "
                + "and give its answer to `keystorectl certify`."
        case .credentialRejected: "The server's answer is not for this TPM, owner and scope. Send it a new endorsement."
        case .secretNotFound(let name): "There is no secret named '\(name)'. `keystorectl secret list` shows yours."
        case .secretExists(let name): "A secret named '\(name)' exists already. Choose another name, or delete it."
        case .secretDamaged(let name):
            "The secret '\(name)' is damaged in the store. Restore the store from a backup, or delete the secret."
        case .kitDamaged: "The kit's first line is damaged. Take the kit from another backup."
        case .recoveryCodeNotSet: "You have no recovery code that opens a kit. Run `keystorectl recovery new-code`."
        case .invalidParameter(let parameter, let reason): "Invalid request: \(parameter) \(reason ?? "is not valid")."
        case .permissionDenied(let reason): "Permission denied: \(reason ?? "this caller may not do that")."
        case .interfaceNotFound(let name), .methodNotFound(let name), .methodNotImplemented(let name):
            "The daemon does not offer \(name). Check that keystored is as new as this program."
        case .expectedMore: "This method replies many times. Call it with `more`."
        case .unknown(let name): "The daemon answered \(name). Check that this program is as new as keystored."
        case .unreachable(let socket, let reason):
            "Cannot reach keystored at \(socket): \(reason). Start it, or run `keystorectl doctor`."
        case .connectionLost(let reason):
            "keystored did not answer (\(reason)). Check whether the call took effect before you repeat it."
        case .malformedReply(let reason): "The reply makes no sense (\(reason)). Check that the socket is keystored's."
        case .cancelled: "The call was cancelled."
        }
    }

    /// Names the method that is easiest to come by.
    private static func wayToAsk(by methods: [AuthenticationMethod]) -> String {
        if methods.contains(.passcode) || methods.contains(.presence) {
            return "Use a terminal, or start `keystorectl prompter`."
        }
        if methods.contains(.polkit) { return "Use a desktop that runs a polkit agent, or start `pkttyagent`." }
        return "Use a terminal or `keystorectl prompter` at the machine itself, with its screen unlocked. "
            + "After \(Limits.wrongFingers) wrong fingers, run `keystorectl unlock` first."
    }

    private static func explain(_ reason: InvalidationReason) -> String {
        switch reason {
        case .pinAttemptsSpent: "too many wrong PINs were tried"
        case .fingerprintsChanged: "the enrolled fingerprints have changed"
        case .guardLost: "its PIN counter is gone from the TPM"
        case .damaged: "its record is damaged"
        default: reason.rawValue
        }
    }
}
