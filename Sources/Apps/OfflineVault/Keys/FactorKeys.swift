import KeystoreCryptography
import KeystoreDeviceAuthn
import KeystorePOSIX
import KeystoreText

/// A vault's keys in the keystore, named `devicevault/PLACE/VAULT/FACTOR-RANDOM`.
///
/// PLACE is a hash of the folder's path when the key was made, by which keys are found once their folder is gone.
struct FactorKeys: Sendable {
    static let prefix: String = "devicevault/"

    let keystore: Keystore
    let folder: String
    var allowsDaemonCount: Bool

    /// Makes a key for a factor and has it seal the data key. It is a stray until the wrapper is saved.
    func wrap(
        _ dataKey: SecretBytes, for factor: Factor, pin: SecretBytes?, stretching: Stretching? = nil,
        _ header: Header, in file: VaultFile
    ) throws -> (wrapper: Wrapper, status: FactorStatus) {
        let attempts = try factor == .password ? Limits.attempts : header.policy().pinAttempts
        let policy = Policy(
            accessibility: .whenUnlocked, authentication: pin == nil ? Authentication([.fingerprint]) : nil,
            pinAttempts: pin == nil ? nil : attempts, lease: header.source?.terms)
        try Cancellation.check()
        // After a hang-up the key might appear once the sweep had passed.
        let key = try Cancellation.ignoring { try makeKey(for: factor, policy, pin: pin, header, in: file) }
        let alias = key.alias
        let sealed = try keystore.seal(
            dataKey, with: alias, context: Wrapper.context(of: factor, header), pin: pin,
            reason: "Add your fingerprint to the vault")
        return (
            Wrapper(factor: factor, alias: alias, stretching: stretching, sealed: sealed), FactorStatus(factor, key)
        )
    }

    func wrap(_ dataKey: SecretBytes, for password: Password, _ header: Header, in file: VaultFile) throws -> (
        wrapper: Wrapper, status: FactorStatus
    ) {
        let stretching = try Stretching()
        return try wrap(
            dataKey, for: .password, pin: stretching.pin(for: password), stretching: stretching, header, in: file)
    }

    /// The new key is as well protected as the one that it replaces, or is not made.
    private func makeKey(for factor: Factor, _ policy: Policy, pin: SecretBytes?, _ header: Header, in file: VaultFile)
        throws -> Key
    {
        let old = try key(of: file.wrapper(of: factor))
        // A password whose key is gone, as on a new machine, is taken to have had the best that this keystore offers.
        let isLost = old == nil && factor == .password && header.stage == .ready
        let wasInTPM = try isLost ? hasTPM() : (old ?? key(of: file.wrapper(of: .password)))?.securityLevel == .tpm
        let wasCountedByTPM = isLost ? wasInTPM : old?.enforcedBy["pinAttempts"] == .tpm
        // The spare guard is only for a key that is about to be deleted.
        let replaced = try ownAliases(of: file).first { $0 == old?.alias && old?.invalidated == false }
        let alias = try "\(Self.prefix)\(Self.place(of: folder))/\(header.id)/\(factor.rawValue)-\(Random.bytes(6).hex)"
        try file.list(alias)
        func create(requireTPMGuard: Bool) throws(KeystoreError) -> Key {
            try keystore.createKey(
                alias, .aes256, securityLevel: header.allowsSoftware && !wasInTPM ? nil : .tpm, policy: policy,
                pin: pin,
                requireTPMGuard: requireTPMGuard, replacing: requireTPMGuard ? replaced : nil)
        }
        guard wasCountedByTPM else { return try create(requireTPMGuard: false) }
        do {
            return try create(requireTPMGuard: true)
        } catch {
            switch error {
            case .limitExceeded, .unsupported:
                guard allowsDaemonCount else { throw VaultError.needsTPMGuard(factor, reason: "\(error)") }
                return try create(requireTPMGuard: false)
            default: throw error
            }
        }
    }

    /// Nil if this keystore does not have it.
    func key(of wrapper: Wrapper?) throws -> Key? {
        guard let alias = wrapper?.alias else { return nil }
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
        for wrapper in try file.wrappers() {
            if let key = try key(of: wrapper) { return key.leaseSecondsLeft ?? 0 }
        }
        return 0
    }

    func checkLevel(allowsSoftware: Bool) throws {
        guard try hasTPM() || allowsSoftware else { throw VaultError.needsTPM }
    }

    private func hasTPM() throws -> Bool {
        let status = try keystore.status()
        if let problem = status.problem, status.algorithms.isEmpty {
            throw KeystoreError.backendUnavailable(reason: problem)
        }
        return status.algorithms[.aes256]?.contains(.tpm) == true
    }

    /// Deletes the keys that the folder owns and no longer needs. Call it inside `VaultFile.exclusively`.
    func sweep(_ file: VaultFile) throws { try Cancellation.ignoring { try deleteStrays(of: file) } }

    private func deleteStrays(of file: VaultFile) throws {
        let unused = try file.strayAliases()
        let strays = unused.isEmpty ? [] : try ownAliases(of: file).filter(unused.contains)
        guard !strays.isEmpty else { return }
        try file.synchronize()
        try strays.forEach(delete)
        // A key that is gone and still listed does no harm.
        try? file.writing { try strays.forEach(file.unlist) }
    }

    func delete(_ alias: String) throws {
        for place in try claims(on: alias) { try deleteIfPresent("\(alias)/\(place)") }
        try deleteIfPresent(alias)
    }

    func deleteIfPresent(_ alias: String) throws {
        do {
            try keystore.deleteKey(alias)
        } catch {
            guard case .keyNotFound = error else { throw error }
        }
    }

    static func place(of folder: String) throws -> String {
        Array(try HashFunction.sha256.hash(Array(folder.utf8))[..<8]).hex
    }

    static func vault(of alias: String) -> String? {
        let parts = alias.split(separator: "/")
        return alias.hasPrefix(prefix) && parts.count == 4 ? String(parts[2]) : nil
    }

    /// The keys of one vault, whichever folder owns them.
    func allAliases(of file: VaultFile) throws -> [String] {
        try allAliases().filter { Self.vault(of: $0) == file.header.id }
    }

    /// The keys of all this owner's vaults.
    func allAliases() throws -> [String] {
        var aliases: [String] = []
        try keystore.forEachPage(prefix: Self.prefix) {
            aliases += $0.map(\.alias).filter { Self.vault(of: $0) != nil }
        }
        return aliases
    }
}
