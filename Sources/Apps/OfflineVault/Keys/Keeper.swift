import Cryptography
import DeviceAuthn
import POSIX

/// A vault's keys in the keystore, named `devicevault/PLACE/VAULT/FACTOR-RANDOM`.
///
/// PLACE is a hash of the folder's path when the key was made, by which keys are found once their folder is gone.
struct Keeper: Sendable {
    static let prefix: String = "devicevault/"

    let keystore: Keystore
    let folder: String

    /// Makes a key for a factor and has it seal the data key. It is a stray until the wrapper is saved.
    func wrap(
        _ dataKey: SecretBytes, for factor: Factor, pin: SecretBytes?, stretching: Stretching? = nil,
        requireTPMGuard: Bool = false, _ header: Header, in file: VaultFile
    ) throws -> (wrapper: Wrapper, status: FactorStatus) {
        let attempts: Int = try factor == .password ? Limits.attempts : header.policy().pinAttempts
        let policy: Policy = Policy(
            accessibility: .whenUnlocked, authentication: pin == nil ? Authentication([.fingerprint]) : nil,
            pinAttempts: pin == nil ? nil : attempts, lease: header.source?.terms)
        let alias: String = try "\(place())\(header.id)/\(factor.rawValue)-\(Random.bytes(6).hex)"
        try file.list(alias)
        let key: Key = try keystore.createKey(
            alias, .aes256, securityLevel: header.allowsSoftware ? nil : .tpm, policy: policy, pin: pin,
            requireTPMGuard: requireTPMGuard)
        let sealed: [UInt8] = try keystore.seal(
            dataKey, with: alias, context: Wrapper.context(of: factor, header), pin: pin,
            reason: "Add your fingerprint to the vault")
        return (
            Wrapper(factor: factor, alias: alias, stretching: stretching, sealed: sealed), FactorStatus(factor, key)
        )
    }

    func wrap(
        _ dataKey: SecretBytes, for password: Password, requireTPMGuard: Bool = false, _ header: Header,
        in file: VaultFile
    ) throws -> (wrapper: Wrapper, status: FactorStatus) {
        let stretching: Stretching = try Stretching()
        return try wrap(
            dataKey, for: .password, pin: stretching.pin(for: password), stretching: stretching,
            requireTPMGuard: requireTPMGuard, header, in: file)
    }

    /// Nil if this keystore does not have it.
    func key(of wrapper: Wrapper?) throws -> Key? {
        guard let alias: String = wrapper?.alias else { return nil }
        do {
            return try keystore.key(alias)
        } catch {
            switch error {
            case .keyNotFound, .keyInvalidated: return nil
            default: throw error
            }
        }
    }

    /// The daemon's word. Nil for a local vault.
    func leaseSecondsLeft(of file: VaultFile) throws -> Int? {
        guard file.header.source != nil else { return nil }
        for wrapper: Wrapper in try file.wrappers() {
            if let key: Key = try key(of: wrapper) { return key.leaseSecondsLeft ?? 0 }
        }
        return 0
    }

    func checkLevel(allowsSoftware: Bool) throws {
        let status: Status = try keystore.status()
        if let problem: String = status.problem, status.algorithms.isEmpty {
            throw KeystoreError.backendUnavailable(reason: problem)
        }
        guard allowsSoftware || status.algorithms[.aes256]?.contains(.tpm) == true else { throw VaultError.needsTPM }
    }

    /// Deletes the keys that the file lists and no longer needs. Call it inside `VaultFile.exclusively`.
    func sweep(_ file: VaultFile) throws {
        let strays: [String] = try file.strayAliases()
        guard !strays.isEmpty else { return }
        try file.synchronize()
        for alias: String in strays where Self.vault(of: alias) == file.header.id { try delete(alias) }
        // A key that is gone and still listed does no harm.
        try? file.writing { try strays.forEach(file.unlist) }
    }

    /// All of a vault's keys, with those that were made in its folder after the state that was restored there.
    func aliases(of file: VaultFile) throws -> [String] {
        try Set(aliases(under: place()) + file.aliases()).filter { Self.vault(of: $0) == file.header.id }.sorted()
    }

    func leftovers(besides vault: String?) throws -> [String] {
        try aliases(under: place()).filter { Self.vault(of: $0) != vault }
    }

    func wasMadeHere(_ alias: String) throws -> Bool { try alias.hasPrefix(place()) }

    func delete(_ alias: String) throws {
        do {
            try keystore.deleteKey(alias)
        } catch {
            guard case .keyNotFound = error else { throw error }
        }
    }

    private func place() throws -> String {
        "\(Self.prefix)\(Array(try HashFunction.sha256.hash(Array(folder.utf8))[..<8]).hex)/"
    }

    private static func vault(of alias: String) -> String? {
        let parts: [Substring] = alias.split(separator: "/")
        return alias.hasPrefix(prefix) && parts.count == 4 ? String(parts[2]) : nil
    }

    private func aliases(under prefix: String) throws -> [String] {
        var (aliases, after): ([String], String?) = ([], prefix)
        while let start: String = after, start.hasPrefix(prefix) {
            let page: KeyPage = try keystore.listKeys(after: start, limit: 50)
            aliases += page.keys.map(\.alias).filter { $0.hasPrefix(prefix) }
            after = page.next
        }
        return aliases
    }
}
