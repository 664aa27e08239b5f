import KeystoreJSON
import KeystoreText

/// Whether a vault can be read now.
@nonexhaustive
public enum VaultState: String, Codable, Sendable {
    /// There is no vault in the folder.
    case unenrolled
    /// A factor unlocks it.
    case locked
    /// Only `UnlockedVault.state` says this.
    case unlocked
    /// The lease has ended. A check-in makes the vault locked again.
    case stale
}

/// What can be known of a vault without unlocking it. Times are seconds since 1970.
public struct VaultStatus: Codable, Sendable {
    /// Never `unlocked`, which is the state of an `UnlockedVault` alone.
    public package(set) var state: VaultState = .unenrolled
    /// The name of the account that it is leased through. Nil for a local vault.
    public package(set) var account: String?
    /// What to call the password when asking for it.
    public package(set) var passwordKind: PasswordKind = .password
    /// How much longer it opens without a check-in. Nil for a local vault.
    public package(set) var leaseSecondsLeft: Int?
    /// When the server last gave a lease. That says nothing of the data.
    public package(set) var lastChecked: Int?
    /// When the app last called `markSynchronised`.
    public package(set) var lastSynchronised: Int?
    /// That of the server's policy in the last lease. Nil for a local vault.
    public package(set) var policyVersion: Int?
    /// Those that work on this device.
    public package(set) var factors: [FactorStatus] = []
    /// Changed prints have ended the fingerprint. Offer to add it again after an unlock by password.
    public package(set) var offersFingerprint: Bool = false
    /// The aliases of keystore keys that were made for a vault, or a state of it, which is no longer in this folder.
    public package(set) var leftoverKeys: [String] = []
    /// The aliases of this vault's keystore keys that belong to its original or to a copy. Nothing that is done in this
    /// folder deletes them, short of `Vault.claimKeys()`.
    public package(set) var keysOfOtherFolders: [String] = []

    package init(leftoverKeys: [String]) { self.leftoverKeys = leftoverKeys }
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
