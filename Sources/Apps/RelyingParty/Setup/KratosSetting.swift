/// The settings around our own blocks, so that a whole Kratos file can be read and none of it is passed over in silence.
///
/// Each is obeyed, has no effect and is named in the log, or is refused. A name that Kratos lacks too is a mistake.
indirect enum KratosSetting {
    /// `Configuration` reads it.
    case obeyed
    /// It sets up something that this server lacks, and sign-in is no weaker without it.
    case idle
    /// It asks for a check that this server does not make, unless it has this value.
    case only(Bool)
    /// It asks for such a check whatever its value.
    case refused
    /// A flow's `before` or `after`, whose hooks can stop a sign-in or end other sessions.
    case hookless
    case block([String: KratosSetting], idle: [String])

    static var file: KratosSetting {
        let listener = ["host", "port", "socket", "request_log"]
        let site: [String: KratosSetting] = ["base_url": .obeyed, "tls": .obeyed]
        let serve = block(
            [
                "public": block(
                    site.merging(["limits": .obeyed, "trusted_proxies": .obeyed]) { $1 }, idle: listener + ["cors"]),
                "admin": block(site, idle: listener),
            ], idle: [])
        let session = block(
            ["lifespan": .obeyed, "whoami": block(["required_aal": .obeyed, "tokenizer": .obeyed], idle: [])],
            idle: ["cookie", "earliest_possible_extend"])
        let calls = block(["disallow_private_ip_ranges": .only(false)], idle: ["private_ip_exception_urls"])
        return block(
            [
                "dsn": .obeyed, "serve": serve, "session": session, "organizations": .refused,
                "selfservice": block(
                    ["flows": flows, "methods": methods, "allowed_return_urls": .obeyed],
                    idle: ["default_browser_return_url"]),
                "hashers": block(["argon2": .refused], idle: ["algorithm", "bcrypt"]),
                "clients": block(["http": calls], idle: ["smtp", "web_hook"]),
            ],
            idle: [
                "version", "revision", "log", "tracing", "database", "courier", "oauth2_provider", "preview",
                "identity",
                "secrets", "ciphers", "cookies", "security", "feature_flags", "enterprise", "dev", "help", "config",
                "sqa-opt-out", "watch-courier", "expose-metrics-port",
            ])
    }

    private static var flows: KratosSetting {
        let flow: [String: KratosSetting] = ["lifespan": .obeyed, "before": .hookless, "after": .hookless]
        let settings = flow.merging(["privileged_session_max_age": .obeyed, "required_aal": .obeyed]) { $1 }
        return block(
            ["login": block(flow, idle: ["ui_url", "style"]), "settings": block(settings, idle: ["ui_url"])],
            idle: ["logout", "registration", "verification", "recovery", "error"])
    }

    private static var methods: KratosSetting {
        let password = block(
            [
                "min_password_length": .obeyed, "haveibeenpwned_enabled": .only(false),
                "haveibeenpwned_host": .refused, "max_breaches": .refused, "ignore_network_errors": .only(true),
                "identifier_similarity_check_enabled": .only(false),
                "migrate_hook": block(["enabled": .only(false)], idle: ["config"]),
            ], idle: [])
        return block(
            [
                "deviceauthn": .obeyed, "password": block(["enabled": .obeyed, "config": password], idle: []),
                "lookup_secret": block(["enabled": .obeyed], idle: []), "b2b": .refused,
            ], idle: ["profile", "link", "code", "totp", "webauthn", "passkey", "oidc", "saml"])
    }

    /// Throws at the first setting that is refused, and returns the names of those that have no effect.
    func check(_ node: YAMLNode, at path: [String] = []) throws(SetupError) -> [String] {
        let name = path.joined(separator: ".")
        let refusal = node.fault("this server cannot enforce \(name)", "Remove it, if you can do without it.")
        switch self {
        case .obeyed: return []
        case .idle: return [name]
        case .only(let value):
            guard try node.boolean() == value else { throw refusal }
            return []
        case .refused:
            guard try node.items().isEmpty else { throw refusal }
            return []
        case .hookless:
            // Hooks stand here, or one level down under a method's name.
            for (key, _, value) in try node.entries() where key != "default_browser_return_url" {
                guard let hooks = key == "hooks" ? value : try value?.node(at: "hooks") else { continue }
                _ = try Self.refused.check(hooks, at: path + (key == "hooks" ? [key] : [key, "hooks"]))
            }
            return [name]
        case .block(let members, let idle):
            var names: [String] = []
            for (key, _, value) in try node.allowing(members.keys.sorted() + idle).entries() {
                if let value { names += try (members[key] ?? .idle).check(value, at: path + [key]) }
            }
            return names
        }
    }
}
