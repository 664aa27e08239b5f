import KeystoreAPI
import KeystoreText

/// The name of a setting. An empty value puts any setting back to its default.
protocol PolicyKey: RawRepresentable<String>, CaseIterable {}

extension PolicyKey {
    static var names: [String] { allCases.map(\.rawValue) }

    init?(typed: String) {
        guard let key = Self.allCases.first(where: { $0.rawValue.lowercased() == typed.lowercased() }) else {
            return nil
        }
        self = key
    }

    fileprivate func value(_ text: String) -> PolicyValue? {
        text.isEmpty ? nil : PolicyValue(key: rawValue, text: text)
    }
}

/// The settings of `[Keystore]` alone.
enum DaemonKey: String, PolicyKey {
    case backend = "Backend"
    case maxKeys = "MaxKeys"
    case maxConnections = "MaxConnections"
    case maxTPMGuards = "MaxTPMGuards"
    case retryDelays = "RetryDelays"
    case allowGroups = "AllowGroups"

    func set(_ text: String, in target: inout Configuration) throws(UnplacedFault) {
        let value = value(text)
        let standard = Configuration()
        switch self {
        case .backend: target.backend = try value?.backend()
        case .maxKeys: target.maxKeys = try value?.number(in: 1...1_000_000_000) ?? standard.maxKeys
        case .maxConnections:
            target.maxConnections = try value?.number(in: 1...Limits.allConnections) ?? standard.maxConnections
        case .maxTPMGuards: target.maxTPMGuards = try value?.number(in: 0...64) ?? standard.maxTPMGuards
        case .retryDelays: target.retryDelays = try value?.delays() ?? standard.retryDelays
        case .allowGroups: target.allowedGroups = try value?.groups() ?? standard.allowedGroups
        }
    }

    func text(in source: Configuration) -> String {
        switch self {
        case .backend: source.backend?.rawValue ?? "auto"
        case .maxKeys: String(source.maxKeys)
        case .maxConnections: String(source.maxConnections)
        case .maxTPMGuards: String(source.maxTPMGuards)
        case .retryDelays: source.retryDelays.map(TimeSpan.format).joined(separator: " ")
        case .allowGroups: source.allowedGroups.map(String.init).joined(separator: " ")
        }
    }
}

/// The settings of both kinds of section.
enum RequirementKey: String, PolicyKey {
    case securityLevel = "RequireSecurityLevel"
    case accessibility = "RequireAccessibility"
    case authentication = "RequireAuthentication"
    case attestation = "AllowAttestation"

    func set(_ text: String, in target: inout Requirements) throws(UnplacedFault) {
        switch self {
        case .securityLevel: target.securityLevel = try value(text)?.term()
        case .accessibility: target.accessibility = try value(text)?.term()
        case .authentication: target.authentication = try value(text)?.methods()
        case .attestation: target.allowsAttestation = try value(text)?.flag()
        }
    }

    func text(in source: Requirements) -> String? {
        switch self {
        case .securityLevel: source.securityLevel?.rawValue
        case .accessibility: source.accessibility?.rawValue
        case .authentication:
            source.authentication.map { $0.isEmpty ? "no" : $0.map(\.rawValue).joined(separator: " ") }
        case .attestation: source.allowsAttestation.map { $0 ? "yes" : "no" }
        }
    }
}

/// The settings that say whom an `[App]` is about.
enum MatchKey: String, PolicyKey {
    case unit = "Unit"
    case appID = "AppId"
    case securityLabel = "SecurityLabel"

    func match(_ text: String) throws(UnplacedFault) -> AppRule.Match? {
        guard let value = value(text) else { return nil }
        return switch self {
        case .unit: .unit(try value.unit())
        case .appID: .appID(try value.appID())
        case .securityLabel: .securityLabel(try value.label())
        }
    }
}

extension Configuration {
    package typealias Setting = (key: String, value: String)

    /// The configuration as one policy file would state it.
    package var sections: [(heading: String, settings: [Setting])] {
        let own: [Setting] = DaemonKey.allCases.map { ($0.rawValue, $0.text(in: self)) }
        return [("Keystore", own + requirements.settings)]
            + apps.map { ("App \($0.name)", [$0.match.setting] + $0.requirements.settings) }
    }
}

extension Requirements {
    fileprivate var settings: [Configuration.Setting] {
        RequirementKey.allCases.compactMap { key in key.text(in: self).map { (key.rawValue, $0) } }
    }
}

extension AppRule.Match {
    fileprivate var setting: Configuration.Setting {
        switch self {
        case .unit(let name): (MatchKey.unit.rawValue, name)
        case .appID(let id): (MatchKey.appID.rawValue, id)
        case .securityLabel(let label): (MatchKey.securityLabel.rawValue, label)
        }
    }
}
