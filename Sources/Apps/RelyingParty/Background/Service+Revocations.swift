import KeystoreAttestation
import KeystorePOSIX

extension Service {
    /// Loads Android's revocation list anew. If that fails the last one stays, and with none no Android key works.
    /// Returns whether it is current.
    @discardableResult
    func refreshRevocations() -> Bool {
        var trust = configuration.read(\.trust)
        trust.loadAndroidRevocations()
        return configuration.change { adoptRevocations(of: trust, in: &$0.trust) }
    }

    /// Refreshes the list each hour, and each minute after a failure. It never returns.
    func keepRevocationsFresh(isCurrent: Bool) {
        var minutesLeft = isCurrent ? 60 : 1
        while true {
            Clocks.sleep(for: .seconds(60))
            minutesLeft -= 1
            if case .unavailable = configuration.read({ $0.trust.android.revocations }) { minutesLeft = 0 }
            if minutesLeft == 0 { minutesLeft = refreshRevocations() ? 60 : 1 }
        }
    }

    /// Puts a new configuration in force, with its list.
    func replaceConfiguration(with new: Configuration) {
        var new = new
        var loaded = new.trust
        loaded.loadAndroidRevocations()
        configuration.change { current in
            let isSameList = current.trust.revocationList?.source == loaded.revocationList?.source
            new.trust.android.revocations = (isSameList ? current.trust : loaded).android.revocations
            adoptRevocations(of: loaded, in: &new.trust)
            current = new
        }
    }

    @discardableResult
    private func adoptRevocations(of loaded: Trust, in trust: inout Trust) -> Bool {
        guard trust.revocationList?.source == loaded.revocationList?.source else { return true }
        guard case .unavailable(let reason) = loaded.android.revocations else {
            trust.android.revocations = loaded.android.revocations
            return true
        }
        if case .serials = trust.android.revocations {
            log("cannot refresh android_revocation_list, so the last one stays: \(reason)")
        } else {
            trust.android.revocations = loaded.android.revocations
            log("cannot load android_revocation_list, so Android devices are refused: \(reason)")
        }
        return false
    }
}
