import KeystoreAPI
import KeystoreClient
import KeystorePOSIX

/// What `doctor` finds of how a user would fare if their laptop were stolen, or died.
package struct RecoveryDiagnosis {
    private static let day: Int = 86_400

    private var records: Int = 0
    private var always: Int = 0
    private var recoverable: Int = 0

    package init() {}

    /// Counts a key or a secret that works.
    package mutating func add(_ policy: Policy, isRecoverable: Bool) {
        records += 1
        if policy.accessibility == .always { always += 1 }
        if isRecoverable { recoverable += 1 }
    }

    package mutating func add(recordsOf app: Keystore) throws {
        try app.forEachPage { page in
            for key in page where !key.invalidated { add(key.policy, isRecoverable: key.recoverable) }
        }
        try app.forEachPageOfSecrets { page in
            for secret in page where !secret.damaged && !secret.invalidated {
                add(secret.policy, isRecoverable: secret.recoverable)
            }
        }
    }

    package func theft(of user: UserState) -> Check {
        guard user.hasPasscode else {
            return Check(
                "theft", .note,
                "you have no passcode, so whoever has this machine can use your \(records) keys and secrets",
                nextStep: "Run 'keystorectl setup', or 'keystorectl passcode set'.")
        }
        guard always == 0 else {
            return Check(
                "theft", .note,
                "\(always) of your \(records) keys and secrets work without your passcode, for a thief too",
                nextStep: "Run 'keystorectl restrict ALIAS --accessibility after-first-unlock' for each such key, and "
                    + "delete and set each such secret anew.")
        }
        let guesses =
            user.attemptsEnforcedBy == .tpm
            ? "and the TPM limits guesses at it" : "which must be strong, since no TPM limits guesses at it"
        return Check("theft", .ok, "your \(records) keys and secrets need your passcode, \(guesses)")
    }

    /// `folder` is nil for a user without a home.
    package func recovery(_ state: RecoveryState, in folder: KitFolder?, _ keystore: Keystore, at now: Int) -> Check {
        let counts = "\(recoverable) of your \(records) keys and secrets are recoverable"
        guard let head = state.head else {
            return Check(
                "recovery", .note, "\(counts), but you have no recovery code that would bring them back",
                nextStep: "Run 'keystorectl setup', or 'keystorectl recovery new-code'.")
        }
        func stale(_ lack: String) -> Check {
            Check(
                "recovery", .note, "\(counts), but \(lack)",
                nextStep: "Run 'keystorectl recovery export'. 'keystorectl setup' turns on a timer for that.")
        }
        guard let folder, let kit = folder.head(ofKitFor: head), let file = try? Files.status(of: folder.path(of: head))
        else { return stale("this store has no kit in \(folder?.path ?? "a home folder")") }
        guard kit.recipient == head.recipient else { return stale("your kit is still that of an earlier code") }
        guard kit == head || file.modified >= max(now, head.changed) - Self.day else {
            return stale("your kit is more than a day old, and lacks your latest changes")
        }
        guard kit != head || (try? folder.isCurrent(head, in: keystore)) == true else {
            return stale("your kit, or a copy in the store, is damaged")
        }
        return Check("recovery", .ok, "\(counts), and your kit is \(folder.path(of: head))")
    }
}
