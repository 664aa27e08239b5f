import KeystoreDeviceAuthn
import KeystoreJSON
import KeystoreText

@nonexhaustive
public enum VaultState: String, Sendable {
    case unenrolled
    case locked
    /// Only `UnlockedVault.state` says this.
    case unlocked
    /// The lease has ended. A check-in makes the vault locked again.
    case stale
}

/// What can be known of a vault without unlocking it. Times are seconds since 1970.
public struct VaultStatus: Sendable {
    public internal(set) var state: VaultState = .unenrolled
    /// The name of the account that it is leased through. Nil for a local vault.
    public internal(set) var account: String?
    public internal(set) var passwordKind: PasswordKind = .password
    public internal(set) var leaseSecondsLeft: Int?
    /// When the server last gave a lease. That says nothing of the data.
    public internal(set) var lastChecked: Int?
    /// When the app last called `markSynchronised`.
    public internal(set) var lastSynchronised: Int?
    public internal(set) var policyVersion: Int?
    public internal(set) var factors: [FactorStatus] = []
    /// Changed prints have ended the fingerprint. Offer to add it again after an unlock by password.
    public internal(set) var offersFingerprint: Bool = false
    /// The aliases of keystore keys that were made for a vault, or a state of it, which is no longer in this folder.
    public internal(set) var leftoverKeys: [String] = []
    /// The aliases of this vault's keystore keys that belong to its original or to a copy. Nothing that is done in this
    /// folder deletes them, short of `Vault.claimKeys()`.
    public internal(set) var keysOfOtherFolders: [String] = []
}

extension VaultStatus: JSONEncodable {
    package var json: JSON {
        JSON([
            "state": state.rawValue, "account": account,
            "passwordKind": state == .unenrolled ? nil : passwordKind.rawValue, "leaseSecondsLeft": leaseSecondsLeft,
            "lastChecked": lastChecked.map(Timestamp.format),
            "lastSynchronised": lastSynchronised.map(Timestamp.format),
            "policyVersion": policyVersion, "factors": factors, "offersFingerprint": offersFingerprint,
            "leftoverKeys": leftoverKeys, "keysOfOtherFolders": keysOfOtherFolders,
        ])
    }
}

extension Vault {
    func readStatus() throws -> VaultStatus {
        let factorKeys = try factorKeys()
        guard let file = try fileIfAny() else {
            return try VaultStatus(leftoverKeys: factorKeys.leftovers(among: factorKeys.allAliases(), besides: nil))
        }
        return try file.reading { try status(of: file, factorKeys) }
    }

    private func status(of file: VaultFile, _ factorKeys: FactorKeys) throws -> VaultStatus {
        let all = try factorKeys.allAliases()
        var status = try VaultStatus(leftoverKeys: factorKeys.leftovers(among: all, besides: file))
        let local = try factorKeys.ownAliases(of: file) + status.leftoverKeys
        status.keysOfOtherFolders = all.filter { FactorKeys.vault(of: $0) == file.header.id && !local.contains($0) }
        let header = file.header
        status.account = header.source?.account
        status.passwordKind = header.passwordKind
        status.lastChecked = header.checked
        status.lastSynchronised = header.synchronised
        status.policyVersion = try header.source.map { _ in try header.policy().version }
        let hasLostFinger =
            try header.offersFingerprint || factorKeys.key(of: file.wrapper(of: .fingerprint))?.invalidated == true
        status.offersFingerprint = try hasLostFinger && header.policy().allows(.fingerprint, nil)
        status.leaseSecondsLeft = try factorKeys.leaseSecondsLeft(of: file)
        status.state = status.leaseSecondsLeft == 0 ? .stale : .locked
        for wrapper in try file.wrappers() {
            let key = try factorKeys.key(of: wrapper)
            if key?.invalidated == false || wrapper.factor == .recoveryKey {
                status.factors.append(FactorStatus(wrapper.factor, key))
            }
        }
        return status
    }
}
