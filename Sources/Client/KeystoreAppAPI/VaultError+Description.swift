import KeystoreText

extension VaultError: CustomStringConvertible, DiagnosticError {
    /// How long a sign-in can recover a vault.
    package static let signInSeconds: Int = 300

    /// One line: the cause, and then the next step.
    public var description: String { line }

    package var domain: String { "Vault" }

    package var detail: (name: String, value: Int)? {
        if case .wrongSecret(_, let left?) = self { ("attemptsLeft", left) } else { nil }
    }

    package var diagnostic: Diagnostic {
        let retry = "Correct it, and try again."
        let recover = "Run 'devicevault recover'."
        return switch self {
        case .notEnrolled:
            ("NotEnrolled", .notFound, "there is no vault here", "Check --dir, or run 'devicevault init'.")
        case .alreadyEnrolled: ("AlreadyEnrolled", .failed, "there is a vault here already", "Give another --dir.")
        case .stale:
            ("Stale", .refused, "the vault's offline window has ended", "Reconnect, and run 'devicevault check-in'.")
        case .locked: ("Locked", .refused, "the vault has locked", "Unlock it again.")
        case .revoked:
            (
                "Revoked", .refused, "the server has revoked this device, so its vault is destroyed",
                "Sign in, enrol the device again, and run 'devicevault init'."
            )
        case .otherDevice: ("OtherDevice", .refused, "this keystore does not hold the vault's keys", recover)
        case .wrongSecret(let factor, let left):
            (
                "WrongSecret", .refused, "wrong \(factor.words)" + (left.map { " (attempts left: \($0))" } ?? ""),
                "Try again."
            )
        case .factorLost(.password): ("FactorLost", .refused, "the password's attempts are spent", recover)
        case .factorLost(let factor):
            (
                "FactorLost", .refused,
                "\(factor == .pin ? "its attempts are spent" : "your prints have changed"), so the \(factor.words) is removed",
                "Unlock with the password, and run 'devicevault factor add \(factor.rawValue)'."
            )
        case .noSuchFactor(let factor):
            ("NoSuchFactor", .refused, "the vault has no \(factor.words)", "See 'devicevault status' for its factors.")
        case .factorNotAllowed(let factor):
            ("FactorNotAllowed", .refused, "the server's policy allows no \(factor.words)", "Use the password.")
        case .unacceptableSecret(let reason): ("UnacceptableSecret", .usage, reason, "Give another.")
        case .needsTPM:
            (
                "NeedsTPM", .failed, "a vault needs keys in a TPM, and this keystore has none that can hold them",
                "'keystorectl doctor' says why. For development only, 'init' takes --insecure-allow-software."
            )
        case .needsTPMGuard(let factor, let reason):
            (
                "NeedsTPMGuard", .failed,
                "the TPM cannot count wrong guesses at a new \(factor.words), so nothing was changed (\(reason))",
                "Delete a key with a PIN that you no longer need, or see 'devicevault status'. To have the daemon count, "
                    + "which root can undo, add --allow-daemon-count."
            )
        case .signInRequired:
            (
                "SignInRequired", .refused,
                "a recovery needs a new sign-in with the account's password, at most \(Self.signInSeconds / 60) minutes old",
                "Run 'devicebind signin' and 'devicebind step-up', and try again. If you have no password, sign in with "
                    + "--no-password and an administrator's invitation."
            )
        case .notLeased:
            ("NotLeased", .usage, "this is a local vault, which has no server", "See 'devicevault status'.")
        case .deviceKeyChanged:
            (
                "DeviceKeyChanged", .refused, "the account no longer has the key that this vault is leased to",
                "If the account's file was moved, put it back. Otherwise run 'devicevault logout', and 'devicevault init' once the device is enrolled."
            )
        case .untrustedAnswer(let reason):
            (
                "UntrustedAnswer", .failed, "the server's answer is not believed, because \(reason)",
                "Nothing was changed. Check the network, and tell the server's administrator."
            )
        case .notFound(let name, let field):
            (
                "NotFound", .notFound, field.map { "'\(name)' has no field '\($0)'" } ?? "the vault has no '\(name)'",
                "See 'devicevault list'."
            )
        case .wrongKind(let name):
            (
                "WrongKind", .failed, "'\(name)' is not that kind of entry",
                "Use get and put for records, cat for documents."
            )
        case .damaged(let reason):
            ("Damaged", .failed, "the vault is damaged (\(reason))", "Restore its folder from a backup.")
        case .newerFormat(let version):
            ("NewerFormat", .failed, "the vault has format \(version), from a newer release", "Install that one again.")
        case .busy: ("Busy", .failed, "another command is changing the vault", "Let it finish, and try again.")
        case .invalidArgument(let reason): ("InvalidArgument", .usage, reason, retry)
        case .diskFailed(let reason):
            ("DiskFailed", .failed, reason, "Check that the disk has room and can be written, and try again.")
        case .cleanupFailed(let reason):
            (
                "CleanupFailed", .failed, "the change is made, but a key that it retired still exists (\(reason))",
                "Put that right. The next unlock deletes the key."
            )
        case .system(let reason): ("System", .failed, reason, retry)
        }
    }
}

extension Factor {
    package var words: String { self == .pin ? "PIN" : self == .recoveryKey ? "recovery key" : rawValue }
}
