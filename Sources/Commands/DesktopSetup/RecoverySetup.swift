import CommandKit
import KeystoreAPI
import KeystoreClient
import KeystorePOSIX
import RecoveryKits

/// What lets a user's files and passwords outlive the machine.
package enum RecoverySetup {
    private static let timer: String = "keystored-recovery.timer"
    private static let aliases: [String] = ["files", "recoverable-files"]

    /// A recoverable key for sealing. While a restore is pending, it could take the name of one that is to come back.
    package static func planFileKey(in keystore: Keystore, _ state: RecoveryState, isRestorePending: Bool) throws
        -> Plan
    {
        var keys: [Key] = []
        try keystore.forEachPage { page in
            keys += page.filter { $0.purpose != .sign || aliases.contains($0.alias) }
        }
        var plan = Plan()
        var alias = keys.first { $0.purpose == .seal && $0.recoverable && !$0.invalidated }?.alias
        if let alias {
            plan.remarks = ["You have one: \(alias)."]
        } else if !state.isAllowed {
            return Plan(remarks: ["This machine's policy keeps every key in the TPM, so none is recoverable."])
        } else if !isRestorePending, let free = aliases.first(where: { name in !keys.contains { $0.alias == name } }) {
            alias = free
            let lines = ["Make the recoverable key \(free), for 'keystorectl seal \(free) FILE'."]
            plan.changes = [Change(lines) { try keystore.createKey(free, .aes256, recoverable: true) }]
        } else {
            plan.remarks = [
                "Unless a restore brings one back, run 'keystorectl create ALIAS --algorithm aes256 --recoverable'."
            ]
        }
        if let old = keys.first(where: { $0.purpose == .seal && !$0.recoverable }) {
            plan.remarks += [
                "Files that a key such as '\(old.alias)' has sealed die with this machine. To reseal one:",
                "  keystorectl unseal OLD_ALIAS FILE -o PLAIN && keystorectl seal \(alias ?? "ALIAS") PLAIN -o FILE && rm PLAIN",
            ]
        }
        return plan
    }

    /// A kit in its default place, now and after each change. `head` is nil while the user has no code.
    package static func planKit(in home: Home, _ keystore: Keystore, head: KitHead?) throws -> Plan {
        let folder = home.kits
        var plan = Plan(remarks: ["Include \(folder.path) in your backups. Only your recovery code opens it."])
        if try head.map({ try folder.isCurrent($0, in: keystore) }) != true {
            plan.changes.append(
                Change(["Write your kit to \(folder.path)."]) {
                    _ = try folder.write(keystore.kitHead(), from: keystore)
                })
        }
        guard let manager = UserManager() else {
            plan.remarks.append("No systemd answers for you. Have cron run 'keystorectl recovery export' hourly.")
            return plan
        }
        for name in ["KEYSTORED_SOCKET", "XDG_DATA_HOME"] {
            guard let value = Environment.value(of: name), value != manager.environment[name] else { continue }
            plan.remarks.append("The timer does not have your \(name). Set it in ~/.config/environment.d too.")
        }
        if let obstacle = manager.obstacle(to: timer) {
            plan.remarks.append(obstacle)
        } else if !manager.isEnabled(timer) || !manager.isActive(timer) {
            plan.changes.append(manager.change("enable", "--now", timer))
        }
        return plan
    }
}

extension Home {
    package var kits: KitFolder { KitFolder(in: data) }
}
