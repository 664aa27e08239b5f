import KeystoreCryptography
import KeystoreDeviceAuthn
import KeystorePOSIX

// From a factor to the data key.
extension Vault {
    struct Proof {
        let dataKey: SecretBytes
        /// As it was when the wrapper was read.
        let header: Header
        let wrapper: Wrapper
        var password: Password?
    }

    func open(
        _ shelves: [Shelf], _ factor: Factor, _ idleTimeout: Duration?, _ asksServer: Bool, _ secret: Secret
    ) throws -> UnlockedVault {
        let file = try existing()
        if asksServer { try heedRevocation(of: file) }
        // A recovery key works on a machine without a daemon too.
        let factorKeys = factor == .recoveryKey ? try? factorKeys() : try factorKeys()
        let proof = try prove(factor, of: file, secret)
        // None of this may stand in the way of an unlock, and the next one tries again.
        file.emptyTrash()
        try? composeNames(in: file, after: proof)
        file.restoreReserve()
        if let factorKeys {
            try? VaultFile.exclusively(in: folder, waiting: .zero) {
                defer { try? factorKeys.sweep(file) }
                try Cancellation.ignoring { try factorKeys.followMove(of: file) }
                try raiseCosts(after: proof, of: file, factorKeys)
            }
        }
        try Cancellation.check()
        let usual: Duration = .seconds(try proof.header.policy().idleSeconds)
        return try UnlockedVault(
            file, Keyring(dataKey: proof.dataKey, proof.header, for: shelves), factorKeys,
            idleTimeout: proof.header.source == nil ? idleTimeout ?? usual : min(idleTimeout ?? usual, usual))
    }

    /// A change of keys may overtake this while the secret is typed. It is then tested against the new key.
    func prove(_ factor: Factor, of file: VaultFile, _ secret: Secret) throws -> Proof {
        var typed: SecretBytes?
        while true {
            let (wrapper, header) = try file.reading { (try file.wrapper(of: factor), file.header) }
            guard header.stage == .ready else { throw VaultError.notEnrolled }
            do {
                return try prove(factor, by: wrapper, header, of: file) {
                    let given = try typed ?? secret()
                    typed = given
                    return given
                }
            } catch let error as VaultError
                where [.otherDevice, .stale, .factorLost(.password), .noSuchFactor(factor)].contains(error)
            {
                let isOvertaken = try file.reading {
                    try file.wrapper(of: factor)?.alias != wrapper?.alias || file.header.stage != .ready
                }
                guard isOvertaken else { throw error }
            }
        }
    }

    /// All that can refuse without the secret does so before that is asked for or stretched.
    private func prove(_ factor: Factor, by found: Wrapper?, _ header: Header, of file: VaultFile, _ secret: Secret)
        throws -> Proof
    {
        if factor == .recoveryKey {
            guard let found else { throw VaultError.noSuchFactor(factor) }
            return Proof(dataKey: try RecoveryKey.unwrap(found, header, with: secret()), header: header, wrapper: found)
        }
        let factorKeys = try factorKeys()
        let key = try factorKeys.key(of: found)
        guard try key != nil || factorKeys.key(of: file.wrapper(of: .password)) != nil else {
            throw VaultError.otherDevice
        }
        guard try factorKeys.leaseSecondsLeft(of: file) != 0 else { throw VaultError.stale }
        guard let wrapper = found, let key else {
            throw factor == .password ? VaultError.factorLost(factor) : .noSuchFactor(factor)
        }
        guard !key.invalidated else { throw lose(wrapper, of: file, factorKeys) }
        guard try header.policy().allows(factor, key) else { throw VaultError.factorNotAllowed(factor) }

        let password = factor == .password ? try Password(secret()) : nil
        let pin =
            factor == .pin
            ? try PIN.digits(in: secret()) : try password.flatMap { try wrapper.stretching?.pin(for: $0) }
        do {
            let dataKey = try factorKeys.keystore.unseal(
                wrapper.sealed, with: key.alias, context: Wrapper.context(of: factor, header), pin: pin,
                reason: "Unlock the vault")
            return Proof(dataKey: dataKey, header: header, wrapper: wrapper, password: password)
        } catch {
            switch error {
            case .wrongPin(0), .keyInvalidated: throw lose(wrapper, of: file, factorKeys)
            case .wrongPin(let left): throw VaultError.wrongSecret(factor, attemptsLeft: left)
            case .keyNotFound: throw VaultError.otherDevice
            case .unsealFailed:
                throw VaultError.damaged(reason: "the wrapper of the \(factor.words) is not this vault's")
            default: throw error
            }
        }
    }

    /// Removes a factor whose key will never work again. A password's key stays, since it still tells the lease.
    private func lose(_ wrapper: Wrapper, of file: VaultFile, _ factorKeys: FactorKeys) -> VaultError {
        guard wrapper.factor != .password else { return .factorLost(.password) }
        // The keystore has erased the key, so nothing depends on this tidying.
        try? file.writing {
            guard try file.wrapper(of: wrapper.factor)?.alias == wrapper.alias else { return }
            try file.removeWrapper(of: wrapper.factor)
            try file.change { $0.offersFingerprint = $0.offersFingerprint || wrapper.factor == .fingerprint }
        }
        try? Cancellation.ignoring { try wrapper.alias.map(factorKeys.delete) }
        return .factorLost(wrapper.factor)
    }

    /// Brings the names of format 1 up to date, which takes the data key.
    private func composeNames(in file: VaultFile, after proof: Proof) throws {
        guard proof.header.twins == nil else { return }
        try file.writing {
            guard file.header.keyID == proof.header.keyID else { return }
            try Index(file: file, keyring: Keyring(dataKey: proof.dataKey, proof.header)).composeAllNames()
        }
    }

    /// Nobody asked for this, so it never weakens the count, and takes no guard for a copy.
    private func raiseCosts(after proof: Proof, of file: VaultFile, _ factorKeys: FactorKeys) throws {
        guard let password = proof.password, proof.wrapper.stretching?.isOutdated == true,
            let alias = try file.wrapper(of: .password)?.alias, alias == proof.wrapper.alias,
            try factorKeys.ownAliases(of: file).contains(alias)
        else { return }
        var factorKeys = factorKeys
        factorKeys.allowsDaemonCount = false
        try file.save(factorKeys.wrap(proof.dataKey, for: password, proof.header, in: file).wrapper)
    }
}
