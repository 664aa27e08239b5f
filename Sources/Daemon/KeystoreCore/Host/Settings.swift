import KeystoreAPI
import KeystorePOSIX
import KeystorePolicyFiles
import Synchronization

/// The configuration in force. A reload replaces it whole.
package final class Settings: Sendable {
    private let configuration: RankedLock<Configuration>
    private let reloads: Atomic<Int> = Atomic(0)

    package init(_ configuration: Configuration) { self.configuration = RankedLock(.settings, configuration) }

    package var current: Configuration { configuration.withLock { $0 } }

    /// What was concluded from `current` holds while this stays the same. Read it first.
    package var edition: Int { reloads.load(ordering: .acquiring) }

    package func replace(with new: Configuration) {
        configuration.withLock {
            $0 = new
            reloads.add(1, ordering: .releasing)
        }
    }
}

extension Configuration {
    /// What the owner's own section asks of new keys, and where it is silent, what `[Keystore]` does.
    func requirements(for owner: Owner) -> Requirements {
        guard var own = apps.first(where: { $0.names(owner) })?.requirements else { return requirements }
        own.securityLevel = own.securityLevel ?? requirements.securityLevel
        own.accessibility = own.accessibility ?? requirements.accessibility
        own.authentication = own.authentication ?? requirements.authentication
        own.allowsAttestation = own.allowsAttestation ?? requirements.allowsAttestation
        return own
    }
}

extension AppRule {
    fileprivate func names(_ owner: Owner) -> Bool {
        switch (match, owner) {
        case (.unit(let wanted), .unit(let actual)), (.appID(let wanted), .app(_, let actual)):
            wanted == actual.description
        case (.securityLabel, .app(_, let actual)): name == actual.description
        case (.unit, _), (.appID, _), (.securityLabel, _): false
        }
    }
}
