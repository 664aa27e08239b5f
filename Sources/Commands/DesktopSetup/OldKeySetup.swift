import CommandKit
import KeystoreAPI
import KeystoreClient
import KeystoreCommands

/// Puts the keys that release 0.1.0 left open to a thief behind the passcode.
package enum OldKeySetup {
    private static let policy: Policy = Policy(accessibility: .afterFirstUnlock)

    package static func plan(in keystore: Keystore, apps: [String], _ invocation: Invocation) throws -> Plan {
        let open = try openKeys(in: keystore)
        // A PIN is often an app's own, and a wrong one would spend an attempt.
        let keys = open.filter { $0.policy.pinAttempts == nil }
        var plan = Plan()
        if !keys.isEmpty {
            let lines = ["Make these keys after-first-unlock, for good:"] + keys.map { "  \($0.alias)" }
            plan.changes = [Change(lines) { try restrict(keys, in: keystore, invocation) }]
            plan.remarks = [
                "Today they work for a thief who boots another system. Afterwards they work once you have unlocked.",
                "So say no if a job needs one before you log in. A backup from before still holds them as they are.",
            ]
        }
        plan.remarks += open.filter { $0.policy.pinAttempts != nil }.map {
            "'\($0.alias)' has a PIN, and is left alone. 'keystorectl restrict' takes that PIN."
        }
        plan.remarks += try apps.flatMap { try openKeys(in: keystore.acting(for: $0)) }.map {
            "'\($0.alias)' of \($0.owner) works for a thief too. Only its app can restrict it, and you can delete it."
        }
        return plan
    }

    private static func openKeys(in keystore: Keystore) throws -> [Key] {
        var open: [Key] = []
        try keystore.forEachPage { page in
            open += page.filter { $0.legacy && $0.policy.accessibility == .always && !$0.invalidated }
        }
        return open
    }

    /// One key whose gates are closed does not keep the others open.
    private static func restrict(_ keys: [Key], in keystore: Keystore, _ invocation: Invocation) throws {
        var failures = 0
        for key in keys {
            do {
                _ = try KeyUse(of: key, in: keystore, invocation).perform { _, reason in
                    try keystore.expecting(id: key.id).restrictKey(key.alias, to: policy, reason: reason)
                }
            } catch KeystoreError.keyUsedUp {
                // The daemon lets nobody pass its gates again.
                invocation.tell("'\(key.alias)' is used up, and stays as it is; 'keystorectl delete' removes it")
            } catch {
                failures += 1
                invocation.tell("'\(key.alias)' stays as it is: \(Failure(error, otherwise: Failure.seeDoctor).line)")
            }
        }
        guard failures > 0 else { return }
        throw Failure(cause: "\(failures) of \(keys.count) keys were not restricted", nextStep: "Mend or delete those.")
    }
}
