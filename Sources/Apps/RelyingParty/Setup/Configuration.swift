import KeystoreAttestation
import KeystorePOSIX
import KeystoreWebClient
import KeystoreX509Revocation

/// The server's settings. The file may be a whole Kratos configuration, of which `KratosSetting` judges the rest.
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
    package private(set) var allowsFirstFactor: Bool
    private(set) var allowsIOSPlatformFirstFactor: Bool = false
    private(set) var allowsLinuxPlatformFirstFactor: Bool = false
    private(set) var requiresListedMachine: Bool = false
    private(set) var pinAttempts: Int = 5
    private(set) var maxKeys: Int = 20
    private(set) var offline: Offline = Offline()
    private(set) var hooks: [Hook] = []

    package private(set) var allowsPasswords: Bool = true
    private(set) var leastPasswordCharacters: Int = PasswordHash.leastCharacters
    private(set) var allowsInvitations: Bool = true

    private(set) var loginFlowSeconds: Int = 600
    private(set) var settingsFlowSeconds: Int = 600
    private(set) var privilegedSeconds: Int = 3600
    private(set) var sessionSeconds: Int = 86_400
    private(set) var settingsNeedSecondFactor: Bool = true
    private(set) var whoAmINeedsSecondFactor: Bool = true
    /// The origins of the apps at which a browser can get a cookie.
    private(set) var appOrigins: [Origin] = []
    private(set) var tokenizer: Tokenizer = Tokenizer()
    /// Kratos's settings that have no effect here.
    private var idleSettings: [String] = []

    /// With no file, the defaults; and then `isDevelopment` also allows a first factor and relaxes attestation.
    ///
    /// Without `signsTokens` it leaves the JWK sets unread, so that a fault in one holds up no revocation.
    package init(file: String?, isDevelopment: Bool, signsTokens: Bool = true) throws {
        let root = try file.flatMap(YAMLNode.init(file:))
        self.file = file
        self.isDevelopment = isDevelopment
        trust = try Trust(root, from: file, isDevelopment: isDevelopment)
        allowsFirstFactor = file == nil && isDevelopment
        guard let root else { return }
        idleSettings = try KratosSetting.file.check(root)
        dsn = try root.node(at: "dsn").map { try DatabaseAddress.isPath($0.text()) ? $0.path() : $0.text() }
        try readListeners(root.node(at: "serve"))
        try readMethod(root.node(at: "selfservice", "methods", "deviceauthn"))
        try readOtherMethods(root.node(at: "selfservice", "methods"))
        try readLifespans(root)
        try readAppOrigins(root.node(at: "selfservice", "allowed_return_urls"))
        if signsTokens, let node = try root.node(at: "session", "whoami", "tokenizer") {
            tokenizer = try Tokenizer(node)
        }
    }

    /// Throws unless Android's list can be had, which is the one thing named here that `init` does not read.
    func checkRevocationList() throws {
        var trust = trust
        trust.loadAndroidRevocations()
        if case .unavailable(let reason) = trust.android.revocations {
            throw SetupError("cannot load android_revocation_list: \(reason)", nextStep: "Check the file or the URL.")
        }
    }

    /// Without `first_factor`, the key that such an invitation enrols could never log in.
    var allowsOpeningInvitations: Bool { allowsInvitations && allowsFirstFactor && isEnabled }

    func hasPassword(_ identity: Identity) -> Bool { allowsPasswords && identity.password != nil }

    /// What an operator should hear at each start.
    var warnings: [String] {
        [
            (trust.isRelaxed, "attestation is relaxed, so keys may be in no secure hardware"),
            (
                !trust.android.apps.isEmpty && trust.revocationList == nil && !trust.isRelaxed,
                "android_revocation_list is not set, so Android devices are refused"
            ),
            (
                trust.android.apps.contains { $0.signer == nil },
                "an app in android_app_ids is named by its package alone, a name that any app can take"
            ),
            (trust.tpm.roots.isEmpty && !trust.isRelaxed, "tpm_roots is empty, so Linux devices are refused"),
            (trust.tpm.revoked.nextUpdate ?? .max < Clocks.wall, "a list in tpm_crls is out of date"),
            (
                publicSite.isEncrypted && publicSite.tls == nil && trustedProxies.isEmpty,
                "trusted_proxies is empty, so all clients behind the proxy share one address's limits"
            ),
            (!settingsNeedSecondFactor, "required_aal is aal1, so a password alone can add and remove keys"),
            (!whoAmINeedsSecondFactor, "session.whoami.required_aal is aal1, so a password alone passes whoami"),
            (
                !allowsPasswords && !allowsOpeningInvitations,
                "passwords are turned off, so without first_factor and lookup_secret nobody can enrol a key"
            ),
            (!idleSettings.isEmpty, "these settings have no effect here: \(idleSettings.joined(separator: ", "))"),
        ]
        .filter(\.0).map(\.1)
    }

    private mutating func readListeners(_ serve: YAMLNode?) throws {
        publicSite = try Site(serve?.node(at: "public"))
        adminSite = try Site(serve?.node(at: "admin"))
        if let node = try serve?.node(at: "public", "limits") { limits = try Limits(node) }
        trustedProxies = try (serve?.node(at: "public", "trusted_proxies")?.items() ?? []).map { item in
            guard let range = AddressRange(try item.text()) else {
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
        requiresListedMachine = try setting("require_listed_machine")?.boolean() ?? false
        pinAttempts = try min(setting("pin_max_attempts")?.number(in: 1...Int.max) ?? pinAttempts, Self.mostPINAttempts)
        maxKeys = try setting("max_keys")?.number(in: 1...1000) ?? maxKeys
        offline = try setting("offline").map(Offline.init) ?? offline
        hooks = try (setting("hooks")?.items(atMost: Limits.hooks) ?? []).reduce(into: []) { hooks, node in
            let hook = try Hook(node)
            // A stored event names its hook by the URL alone.
            guard hooks.allSatisfy({ $0.id != hook.id || $0.secret == hook.secret }) else {
                throw node.fault("an earlier hook has this url and another secret", "Give both the same secret_file.")
            }
            hooks.append(hook)
        }
    }

    private mutating func readOtherMethods(_ methods: YAMLNode?) throws {
        allowsPasswords = try methods?.node(at: "password", "enabled")?.boolean() ?? true
        allowsInvitations = try methods?.node(at: "lookup_secret", "enabled")?.boolean() ?? true
        let length = try methods?.node(at: "password", "config", "min_password_length")
        leastPasswordCharacters = try max(length?.number(in: 1...PasswordHash.mostBytes) ?? 0, leastPasswordCharacters)
    }

    /// Kratos also takes paths, patterns, plain HTTP and apps' own schemes. No cookie can be set for those.
    private mutating func readAppOrigins(_ list: YAMLNode?) throws {
        for item in try list?.items() ?? [] {
            let url = try item.text()
            if let origin = Origin(url), origin.isSecure {
                appOrigins.append(origin)
            } else if url.hasPrefix("/") || url.contains("://") {
                idleSettings.append("\(url) in allowed_return_urls (not one https origin)")
            } else {
                throw item.fault("'\(url)' is no URL", "Write it like https://wiki.example.org.")
            }
        }
    }

    private mutating func readLifespans(_ root: YAMLNode) throws {
        let flows = try root.node(at: "selfservice", "flows")
        loginFlowSeconds = try flows?.node(at: "login", "lifespan")?.seconds() ?? loginFlowSeconds
        settingsFlowSeconds = try flows?.node(at: "settings", "lifespan")?.seconds() ?? settingsFlowSeconds
        privilegedSeconds =
            try flows?.node(at: "settings", "privileged_session_max_age")?.seconds() ?? privilegedSeconds
        settingsNeedSecondFactor =
            try flows?.node(at: "settings", "required_aal")?.word(among: ["aal1", "highest_available"]) != "aal1"
        whoAmINeedsSecondFactor =
            try root.node(at: "session", "whoami", "required_aal")?.word(among: ["aal1", "highest_available"]) != "aal1"
        sessionSeconds = try root.node(at: "session", "lifespan")?.seconds() ?? sessionSeconds
    }
}
