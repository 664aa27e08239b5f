import KeystoreText

extension DeviceBindingError: CustomStringConvertible {
    /// One line: the cause, and then the next step.
    public var description: String { line }
}

extension DeviceBindingError: DiagnosticError {
    package var domain: String { "DeviceBinding" }

    package var detail: (name: String, value: Int)? {
        switch self {
        case .wrongPIN(let count), .probablyLocked(let count): ("tries", count)
        case .throttled(let seconds): ("retrySeconds", seconds)
        default: nil
        }
    }

    package var diagnostic: Diagnostic {
        switch self {
        case .wrongPIN(let tries):
            (
                "WrongPin", .refused, "wrong PIN (\(tries) in a row)",
                "Try again. If you forgot it, run 'devicebind signin' and then 'devicebind rotate'. If it is right, "
                    + "ask your administrator."
            )
        case .probablyLocked(let tries):
            (
                "ProbablyLocked", .refused, "\(tries) logins in a row were refused, so the key is probably locked",
                "Sign in another way and rotate: run 'devicebind signin' and then 'devicebind rotate'. If you have no "
                    + "password, or the PIN was right, ask your administrator."
            )
        case .unacceptablePIN(let reason): ("UnacceptablePin", .usage, "the PIN \(reason)", "Give another.")
        case .wrongPassword: ("WrongPassword", .refused, "wrong identifier or password", "Check both and try again.")
        case .wrongInvitation:
            (
                "WrongInvitation", .refused, "the invitation is wrong, used or expired",
                "Get a new one from an administrator. If you have a password, leave out --no-password; then a code "
                    + "from 'devicebind invite' on an enrolled device works too."
            )
        case .keyRefused:
            (
                "KeyRefused", .refused, "the server refused this device's key",
                "It may be removed, or without linux_platform_first_factor only good for 'devicebind step-up'. "
                    + "Sign in and see 'devicebind devices'."
            )
        case .refused(let reason):
            ("Refused", .refused, "the server refused: \(reason)", "Put that right, or ask its administrator.")
        case .throttled(let seconds):
            ("Throttled", .refused, "the server has had too many requests", "Try again in \(seconds) s.")
        case .notSignedIn:
            (
                "NotSignedIn", .refused, "you are not signed in, or the session has ended",
                "Run 'devicebind login', or 'devicebind signin IDENTIFIER'."
            )
        case .signInTooOld:
            (
                "SignInTooOld", .refused, "changing keys needs a recent sign-in, and a new key or PIN one by password",
                "Run 'devicebind signin IDENTIFIER', and try again. If you have no password, add --no-password and give "
                    + "an administrator's invitation."
            )
        case .keyUnusedTooLong:
            (
                "SignInTooOld", .refused, "this device's key has not signed in for too long to get a lease",
                "Run 'devicebind step-up', after 'devicebind signin IDENTIFIER' if you are not signed in."
            )
        case .secondFactorRequired:
            (
                "SecondFactorRequired", .refused, "this needs a session at aal2, which a password alone does not give",
                "Run 'devicebind step-up', or on a new device 'devicebind signin' with --invitation-file."
            )
        case .notAdmitted:
            (
                "NotAdmitted", .refused, "this needs a session that an accepted device key has signed",
                "Run 'devicebind login' or 'devicebind step-up'. If you have, ask your administrator whether the id from "
                    + "'keystorectl machine-id' is listed."
            )
        case .noPassword:
            (
                "NoPassword", .refused, "this identity has no password",
                "Sign in with --no-password and an administrator's invitation. Only an administrator can set a password."
            )
        case .firstFactorOff:
            (
                "FirstFactorOff", .refused,
                "this server takes a device key only as a second factor (first_factor is off)",
                "Run 'devicebind signin IDENTIFIER' first, and 'devicebind step-up' in place of 'login'."
            )
        case .stepUpOnly:
            (
                "StepUpOnly", .refused, "this device's key verifies nothing, so it is only a second factor",
                "Run 'devicebind signin IDENTIFIER' and then 'devicebind step-up'."
            )
        case .notEnrolled:
            ("NotEnrolled", .notFound, "this device is not enrolled", "Sign in, and run 'devicebind enroll'.")
        case .alreadyEnrolled:
            (
                "AlreadyEnrolled", .failed, "this device is enrolled already",
                "For a forgotten or locked PIN run 'devicebind rotate'; for another key, 'devicebind remove' first."
            )
        case .keyLost:
            (
                "KeyLost", .notFound, "this device's key or its sealed secret is missing, or no longer works",
                "Sign in and enrol again: run 'devicebind signin' and then 'devicebind enroll'."
            )
        case .noPIN: ("NoPin", .failed, "this device's key has no PIN", "To have one, remove it and enrol again.")
        case .unknownDevice(let id):
            ("UnknownDevice", .notFound, "you have no key with the id '\(id)'", "'devicebind devices' lists them.")
        case .pinNeedsTPM:
            (
                "NeedsTPM", .failed, "a PIN needs a sealing key in a TPM, and this keystore has none that can hold one",
                "'keystorectl doctor' says why. For development only, enrol with --insecure-allow-software."
            )
        case .evidenceNeedsTPM:
            (
                "NeedsTPM", .failed, "this keystore has no TPM that can vouch for a key",
                "'keystorectl doctor' says why. A development server also takes --attestation x509."
            )
        case .noEndorsementCertificate:
            (
                "NoEndorsementCertificate", .failed, "this TPM holds no certificate for its endorsement key",
                "Get the RSA one from its maker, for instance with tpm2_getekcertificate, and add --ek-certificate FILE."
            )
        case .enrollmentUnfinished(let level, let cause):
            Self.unfinished("enrolment", cause, "Run 'devicebind enroll --verification \(level.rawValue)' again.")
        case .rotationUnfinished(let cause):
            Self.unfinished("rotation", cause, "Run 'devicebind rotate' again. The old PIN may no longer work.")
        case .cleanupFailed:
            (
                "CleanupFailed", .failed, "the change is made, but the keystore still holds a key that it retired",
                "Check keystored. The account's next command deletes that key."
            )
        case .noServer:
            ("NoServer", .usage, "this account has no server yet", "Run 'devicebind --server URL signin IDENTIFIER'.")
        case .otherServer(let url):
            (
                "OtherServer", .failed, "this account's key belongs to \(url)",
                "Add --account NAME for another server, or give the key up with 'devicebind forget'."
            )
        case .otherIdentity:
            (
                "OtherIdentity", .refused, "this account's key belongs to another identity",
                "Add --account NAME for another identity, or give the key up with 'devicebind forget'."
            )
        case .busy: ("Busy", .failed, "another command is using this account", "Let it finish, and try again.")
        case .damagedState(let path, let reason):
            (
                "DamagedState", .failed, "\(path) cannot be read: \(reason)",
                "Restore it, or move it aside and enrol again."
            )
        case .newerFormat(let path, let version):
            ("NewerFormat", .failed, "\(path) has format \(version), from a newer release", "Install that one again.")
        case .invalidArgument(let reason): ("InvalidArgument", .usage, reason, "Correct it and try again.")
        case .diskFailed(let reason):
            ("DiskFailed", .failed, reason, "Check that the disk has room and can be written, and try again.")
        case .system(let reason): ("System", .failed, reason, "Put that right, and try again.")
        case .unreachable(let server, let reason):
            ("Unreachable", .unreachable, "cannot reach \(server): \(reason)", "Check the address and the network.")
        case .untrusted(let server, let reason):
            (
                "Untrusted", .failed, "\(server) is not trusted: \(reason)",
                "Check the address, and --ca-file and --pinned-key with the server's administrator."
            )
        case .noReply(let server, let reason):
            ("NoReply", .unreachable, "\(server) did not answer: \(reason)", "Check the network and try again.")
        case .serverUnavailable(let server, let status):
            ("ServerUnavailable", .unreachable, "\(server) cannot serve now (HTTP \(status))", "Try again later.")
        case .badReply(let server, let reason):
            (
                "BadReply", .failed, "\(server) gave an unusable reply: \(reason)",
                "Check that this is the sign-in server's public address, and that no portal is in the way."
            )
        case .flowExpired: ("FlowExpired", .failed, "the server's flow expired twice", "Try again.")
        }
    }

    private static func unfinished(_ work: String, _ cause: DeviceBindingError?, _ nextStep: String) -> Diagnostic {
        guard let cause = cause?.diagnostic else {
            return ("Unfinished", .failed, "an earlier \(work) was interrupted", nextStep)
        }
        return ("Unfinished", cause.kind, "the \(work) is unfinished, because \(cause.cause)", nextStep)
    }
}
