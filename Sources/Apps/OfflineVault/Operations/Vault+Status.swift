import KeystoreDeviceAuthn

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
