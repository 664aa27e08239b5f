import CommandKit
import KeystoreAPI
import KeystoreText

/// A key's protection in plain words. A claim beyond the daemon's own checks rests on `Key.enforcedBy` alone.
struct Protection {
    let key: Key

    var sentences: [String] {
        guard !key.invalidated else { return ["The key is invalidated. It will never work again."] }
        guard key.pcrsChanged != true else {
            return ["Its PCRs have changed. It does not work until the machine boots as it did when the key was made."]
        }
        let gates = accessibility + authentication + pin + limits
        guard !gates.isEmpty else {
            return material + ["Any program that runs as \(key.owner) can use it at any time."]
        }
        let isOpen = key.purpose == .seal && key.publicKey != nil
        return material + gates + (isOpen ? ["Anyone with its public key can seal. Only unsealing is restricted."] : [])
    }

    private var material: [String] {
        if let weakness = key.weakness {
            return ["It is in the TPM, but may be known to others. \(weakness) Replace it."]
        }
        let copy = "It is recoverable: the recovery code and a kit, a backup or the disk give it, past its gates."
        return switch (key.securityLevel, key.origin) {
        case (.tpm, .generated): ["It was made in the TPM and cannot be copied out of it."]
        case (.tpm, _): ["It is used in the TPM, but was made elsewhere, where a copy may remain."]
        case (.software, _):
            ["It is used in the daemon's memory, where root can read it."] + (key.recoverable ? [copy] : [])
        default: []
        }
    }

    private var accessibility: [String] {
        guard key.policy.accessibility != .always else { return [] }
        let when =
            switch key.policy.accessibility {
            case .whenUnlocked: "while its user is unlocked"
            case .afterFirstUnlock: "once its user has unlocked since the daemon started"
            default: key.policy.accessibility.rawValue
            }
        return rule(
            "It works only \(when).", "accessibility",
            [
                .cryptography: "Otherwise it is encrypted, and takes the passcode or the recovery code to open.",
                .daemon: Self.daemonOnly + " A passcode would encrypt it.",
            ])
    }

    private var authentication: [String] {
        guard let authentication = key.policy.authentication else { return [] }
        let left = authentication.methods.filter { !key.lostMethods.contains($0) }
        let methods = left.map(\.rawValue).joined(separator: " or ")
        let span = TimeSpan.format(authentication.validSeconds)
        let presence = "  Presence is a click, which an unsandboxed program of the user's can give too."
        return rule(
            authentication.validSeconds == 0
                ? "Each use needs the user's approval by \(methods)."
                : "It needs the user's approval by \(methods), which lasts \(span) or until a lock.",
            "authentication",
            [.cryptography: "Until then it is encrypted, and takes the passcode or the recovery code."])
            + (left.contains(.presence) ? [presence] : [])
            + key.lostMethods.map { "  It has lost the method \($0) for good, because the user's prints changed." }
    }

    private var pin: [String] {
        guard let attempts = key.policy.pinAttempts else { return [] }
        return rule(
            "Each use needs its PIN. The limit on wrong PINs in a row is \(attempts); then the key is lost.",
            "pinAttempts",
            [
                .tpm: "The TPM counts them, so neither root nor a restored disk gets more guesses.",
                .daemon: "Only the daemon counts them, so root or a restored disk gets more guesses.",
            ])
    }

    private var limits: [String] {
        let policy = key.policy
        var lines: [String] = []
        func add(_ field: String, _ sentence: String?, _ backing: [Enforcer: String] = [:]) {
            if let sentence { lines += rule(sentence, field, backing) }
        }
        add(
            "notBefore",
            policy.notBefore.map { "It does not work before \(Timestamp.format($0)), by the system clock." })
        add("notAfter", policy.notAfter.map { "It does not work after \(Timestamp.format($0)), by the system clock." })
        add(
            "maxUses", policy.maxUses.map { "The number of its uses is limited to \($0)." },
            [.daemon: "Only the daemon counts them, so root or a restored disk gets more."])
        add(
            "pcrs",
            policy.pcrs.map { _ in "It works only while its PCRs keep their values. A firmware update can end that." },
            [.daemon: "They can be reset, or are not known to have been measured, so they do not hold against root."])
        add(
            "lease", policy.lease.map { _ in lease },
            [.daemon: "Only the daemon counts the time, so root or a restored disk gets more."])
        return lines
    }

    private var lease: String {
        let left = key.leaseSecondsLeft ?? 0
        return "It works only for the time that a server grants, called a lease. "
            + (left > 0
                ? "That ends in \(TimeSpan.format(left)), unless its app renews it."
                : "It has none now: its app must reconnect.")
    }

    private static let daemonOnly: String = "Only the daemon checks this, so root can get round it."

    /// A restriction, and under it what stands behind it.
    private func rule(_ sentence: String, _ field: String, _ backing: [Enforcer: String]) -> [String] {
        let general: [Enforcer: String] = [.daemon: Self.daemonOnly, .tpm: "The TPM checks this."]
        let words = key.enforcedBy[field].map { backing[$0] ?? general[$0] ?? "Enforced by: \($0)." }
        return [sentence, "  " + (words ?? "The daemon does not say what enforces this.")]
    }
}

extension Program {
    /// `secrets` is "PINs" or "passcodes".
    func warnOfDaemonGuard(for secrets: String) {
        tell("warning: only the daemon counts wrong \(secrets), not a TPM, so root or a copied disk gets more guesses")
    }
}
