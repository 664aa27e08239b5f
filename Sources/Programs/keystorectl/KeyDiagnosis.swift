import DesktopSetup
import KeystoreAPI
import KeystoreClient
import RecoveryKits

/// What `doctor` finds among an owner's keys, which it reads a page at a time.
struct KeyDiagnosis {
    private var count: Int = 0
    private var broken: NameList = NameList()
    private var stranded: NameList = NameList()
    private var fingerless: NameList = NameList()
    private var unapprovable: NameList = NameList()
    /// Every such key is named, since each must be replaced.
    private var weaknesses: [Check] = []

    init(of keystore: Keystore, checksPCRs: Bool, _ records: inout RecoveryDiagnosis) throws {
        var hasPrompter: Bool?
        try keystore.forEachPage { page in
            for key in page {
                count += 1
                // A listing does not read the user's prints.
                let takesFinger = key.policy.authentication?.methods.contains(.fingerprint) == true
                let key = takesFinger ? (try? keystore.key(key.alias)) ?? key : key
                if let weakness = key.weakness {
                    weaknesses.append(
                        Check(
                            "weak key", .fault, "'\(key.alias)' may be known to others. \(weakness)",
                            nextStep: "Create a new key, put it wherever this one is trusted, and delete this one."))
                }
                guard !key.invalidated else {
                    broken.add(key.alias)
                    continue
                }
                records.add(key.policy, isRecoverable: key.recoverable)
                if checksPCRs, key.policy.pcrs != nil, (try? keystore.keyCheckingPCRs(key.alias))?.pcrsChanged == true {
                    stranded.add(key.alias)
                }
                if !key.lostMethods.isEmpty { fingerless.add(key.alias) }
                // polkit asks through an agent of its own.
                if key.policy.authentication?.methods.contains(.polkit) == false {
                    hasPrompter = hasPrompter ?? (try? keystore.userState())?.hasPrompter
                    if hasPrompter == false { unapprovable.add(key.alias) }
                }
            }
        }
    }

    var checks: [Check] {
        var checks = [validity] + weaknesses
        if stranded.count > 0 {
            checks.append(
                Check(
                    "pcrs", .fault, "the boot state has changed under \(stranded)",
                    nextStep:
                        "Undo the change of firmware or Secure Boot settings, or delete each key and create it anew."))
        }
        if fingerless.count > 0 {
            checks.append(
                Check(
                    "prints", .note, "your prints have changed, so a finger no longer approves \(fingerless)",
                    nextStep: "Their other methods still work. Only a new key takes the new prints."))
        }
        if unapprovable.count > 0 {
            checks.append(
                Check(
                    "prompter", .note, "no prompter is running, so programs such as ssh cannot use \(unapprovable)",
                    nextStep: DesktopDiagnosis.startPrompter))
        }
        return checks
    }

    private var validity: Check {
        guard broken.count > 0 else { return Check("keys", .ok, "you have \(count), and none is invalidated") }
        return Check(
            "keys", .fault, "\(broken.count) of \(count) damaged or invalidated: \(broken)",
            nextStep: "Restore the store from a backup, or 'keystorectl delete' each and create it anew.")
    }
}

/// Keys or secrets that share a finding.
struct NameList: CustomStringConvertible {
    private(set) var count: Int = 0
    private var named: [String] = []

    mutating func add(_ name: String) {
        count += 1
        if named.count < 10 { named.append("'\(name)'") }
    }

    var description: String { named.joined(separator: ", ") + (count > named.count ? ", …" : "") }
}
