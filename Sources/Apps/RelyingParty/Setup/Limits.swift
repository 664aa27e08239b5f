/// What one client, or all together, may ask of the server.
struct Limits: Sendable {
    /// Room for the largest evidence in base64, with the rest of its request.
    static let bodyBytes: Int = 192 * 1024
    /// While a request is answered, its body may take this many times its size: parsed, decoded and stored.
    static let copiesOfBody: Int = 16
    static let bodyValues: Int = 4096
    static let idleSeconds: Int = 10
    /// From a connection's start, or its last reply, to the end of its next request.
    static let requestTime: Duration = .seconds(30)
    /// How long a request waits for a database connection or a turn at hashing, and a stop for the replies.
    static let timeout: Duration = .seconds(10)
    static let adminConnections: Int = 64
    static let deviceNameBytes: Int = 256
    static let identifierBytes: Int = 254
    static let traitsBytes: Int = 16 * 1024
    /// A page of identities ends early once their traits have passed this.
    static let pageBytes: Int = 512 * 1024
    static let transientPayloadBytes: Int = 16 * 1024
    /// It comes back in a header, for all of which nginx has 4 KiB by default.
    static let returnURLBytes: Int = 2048
    /// For one session at one origin.
    static let cookies: Int = 20
    static let tokenTemplates: Int = 100
    /// In one JWK set.
    static let tokenKeys: Int = 16
    /// Each may have threads of its own.
    static let hooks: Int = 100
    /// Of each platform. A session's key is held against them at every request.
    static let apps: Int = 1000
    /// For a revocation list, or a file of roots.
    static let listBytes: Int = 16 << 20
    /// For all the files of `tpm_roots`, or of `tpm_crls`.
    static let listsBytes: Int = 64 << 20

    /// For each client address. 0 is no limit.
    private(set) var requestsPerMinute: Int = 600
    private(set) var connections: Int = 512
    /// 0 is no limit.
    private(set) var connectionsPerAddress: Int = 64
    /// At one time. Each takes 64 MiB.
    private(set) var passwordHashes: Int = 2

    init() {}

    init(_ node: YAMLNode) throws(SetupError) {
        let block = try node.allowing([
            "requests_per_minute", "connections", "connections_per_address", "password_hashes",
        ])
        requestsPerMinute = try block.node(at: "requests_per_minute")?.number(in: 0...10_000_000) ?? requestsPerMinute
        connections = try block.node(at: "connections")?.number(in: 1...16_384) ?? connections
        connectionsPerAddress =
            try block.node(at: "connections_per_address")?.number(in: 0...16_384) ?? connectionsPerAddress
        passwordHashes = try block.node(at: "password_hashes")?.number(in: 1...256) ?? passwordHashes
    }
}
