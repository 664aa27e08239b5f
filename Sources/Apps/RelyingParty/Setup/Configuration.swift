import Attestation
import CommandKit
import POSIX

/// The server's settings. The file may be a whole Kratos configuration, so only our own blocks refuse unknown keys.
package struct Configuration: Sendable {
    /// What `pin_max_attempts` is clamped to.
    private static let mostPINAttempts: Int = 10

    let file: String?
    let isDevelopment: Bool
    var trust: Trust
    private(set) var dsn: String?
    private(set) var publicSite: Site = Site()
    private(set) var adminSite: Site = Site()
    private(set) var limits: Limits = Limits()
    private(set) var trustedProxies: [AddressRange] = []

    private(set) var isEnabled: Bool = true
    private(set) var allowsFirstFactor: Bool
    private(set) var allowsIOSPlatformFirstFactor: Bool = false
    private(set) var allowsLinuxPlatformFirstFactor: Bool = false
    private(set) var pinAttempts: Int = 5
    private(set) var maxKeys: Int = 20
    private(set) var offline: Offline = Offline()
    private(set) var hooks: [Hook] = []

    private(set) var loginFlowSeconds: Int = 600
    private(set) var settingsFlowSeconds: Int = 600
    private(set) var privilegedSeconds: Int = 3600
    private(set) var sessionSeconds: Int = 86_400
    private(set) var settingsNeedSecondFactor: Bool = true

    /// With no file, the defaults; and then `isDevelopment` also allows a first factor and relaxes attestation.
    package init(file: String?, isDevelopment: Bool) throws {
        let root: YAMLNode? = try file.flatMap(YAMLNode.init(file:))
        (self.file, self.isDevelopment) = (file, isDevelopment)
        trust = try Trust(root, from: file, isDevelopment: isDevelopment)
        allowsFirstFactor = file == nil && isDevelopment
        guard let root: YAMLNode else { return }
        dsn = try root.node(at: "dsn").map { try DatabaseAddress.isURL($0.text()) ? $0.text() : $0.path() }
        try readListeners(root.node(at: "serve"))
        try readMethod(root.node(at: "selfservice", "methods", "deviceauthn"))
        try readLifespans(root)
    }

    /// What an operator should hear at each start.
    var warnings: [String] {
        [
            (trust.isRelaxed, "attestation is relaxed, so keys may be in no secure hardware"),
            (trust.android.apps.isEmpty, "android_app_ids is empty, so any Android app is accepted"),
            (trust.apple.appIDs.isEmpty, "ios_app_ids is empty, so any iOS app is accepted"),
            (trust.revocationList == nil, "android_revocation_list is not set, so revoked Android keys are accepted"),
            (trust.tpm.roots.isEmpty && !trust.isRelaxed, "tpm_roots is empty, so no Linux device can enrol"),
            (trust.tpm.revoked.nextUpdate ?? .max < Clocks.wall, "a list in tpm_crls is out of date"),
            (
                publicSite.isEncrypted && publicSite.tls == nil && trustedProxies.isEmpty,
                "trusted_proxies is empty, so all clients behind the proxy share one address's limits"
            ),
            (!settingsNeedSecondFactor, "required_aal is aal1, so a password alone can add and remove keys"),
        ]
        .filter(\.0).map(\.1)
    }

    private mutating func readListeners(_ serve: YAMLNode?) throws {
        publicSite = try Site(serve?.node(at: "public"))
        adminSite = try Site(serve?.node(at: "admin"))
        if let node: YAMLNode = try serve?.node(at: "public", "limits") { limits = try Limits(node) }
        trustedProxies = try (serve?.node(at: "public", "trusted_proxies")?.items() ?? []).map { item in
            guard let range: AddressRange = AddressRange(try item.text()) else {
                throw item.fault("this is no IP address or range", "Write it like 10.0.0.7 or 10.0.0.0/24.")
            }
            return range
        }
    }

    private mutating func readMethod(_ method: YAMLNode?) throws {
        func setting(_ key: String) throws -> YAMLNode? { try method?.node(at: "config", key) }
        isEnabled = try method?.node(at: "enabled")?.boolean() ?? true
        allowsFirstFactor = try setting("first_factor")?.boolean() ?? false
        allowsIOSPlatformFirstFactor = try setting("ios_biometric_first_factor")?.boolean() ?? false
        allowsLinuxPlatformFirstFactor = try setting("linux_platform_first_factor")?.boolean() ?? false
        pinAttempts = try min(setting("pin_max_attempts")?.number(in: 1...Int.max) ?? pinAttempts, Self.mostPINAttempts)
        maxKeys = try setting("max_keys")?.number(in: 1...1000) ?? maxKeys
        offline = try setting("offline").map(Offline.init) ?? offline
        hooks = try (setting("hooks")?.items() ?? []).map(Hook.init)
    }

    private mutating func readLifespans(_ root: YAMLNode) throws {
        let flows: YAMLNode? = try root.node(at: "selfservice", "flows")
        loginFlowSeconds = try flows?.node(at: "login", "lifespan")?.seconds() ?? loginFlowSeconds
        settingsFlowSeconds = try flows?.node(at: "settings", "lifespan")?.seconds() ?? settingsFlowSeconds
        privilegedSeconds =
            try flows?.node(at: "settings", "privileged_session_max_age")?.seconds() ?? privilegedSeconds
        settingsNeedSecondFactor =
            try flows?.node(at: "settings", "required_aal")?.word(among: ["aal1", "highest_available"]) != "aal1"
        sessionSeconds = try root.node(at: "session", "lifespan")?.seconds() ?? sessionSeconds
    }
}
