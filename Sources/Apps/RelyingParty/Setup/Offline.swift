import KeystoreDeviceAuthn

/// The block `offline`: the leases that check-ins get.
struct Offline: Sendable {
    private(set) var isEnabled: Bool = true
    private(set) var windowSeconds: Int = 72 * 3600
    private(set) var policy: OfflinePolicy = OfflinePolicy()

    init() {}

    init(_ node: YAMLNode) throws {
        let block = try node.allowing([
            "enabled", "window", "version", "factors", "pin_attempts", "idle_timeout", "max_sign_in_age",
        ])
        isEnabled = try block.node(at: "enabled")?.boolean() ?? isEnabled
        windowSeconds = try block.node(at: "window")?.seconds() ?? windowSeconds
        policy.version = try block.node(at: "version")?.number(in: 1...Int.max) ?? policy.version
        policy.pinAttempts =
            try block.node(at: "pin_attempts")?.number(in: OfflinePolicy.pinAttemptRange) ?? policy.pinAttempts
        policy.idleSeconds = try block.node(at: "idle_timeout")?.seconds() ?? policy.idleSeconds
        policy.signInSeconds = try block.node(at: "max_sign_in_age")?.seconds() ?? policy.signInSeconds
        let known = policy.factors
        if let named = try block.node(at: "factors")?.items().map({ try $0.word(among: known) }) {
            policy.factors = known.filter { $0 == "password" || named.contains($0) }
        }
    }
}
