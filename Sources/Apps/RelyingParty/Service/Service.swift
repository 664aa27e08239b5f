import KeystorePOSIX

/// What all requests share. Only the store holds state that another instance needs.
final class Service: Sendable {
    let store: Store
    let secrets: ServerSecrets
    /// Without a final slash.
    let baseURL: String
    let configuration: Monitor<Configuration>
    let log: @Sendable (String) -> Void
    let metrics: Metrics = Metrics()
    let hashing: HashingTurns = HashingTurns()
    let rates: RateLimiter = RateLimiter()
    /// Apart from `rates`, so that tabs whose cookies have expired keep nobody at their address from signing in.
    let misses: RateLimiter = RateLimiter()
    let readiness: Readiness = Readiness()

    init(
        store: Store, secrets: ServerSecrets, baseURL: String, configuration: Configuration,
        log: @escaping @Sendable (String) -> Void
    ) {
        self.store = store
        self.secrets = secrets
        self.baseURL = baseURL
        self.log = log
        self.configuration = Monitor(configuration)
    }

    /// Logs what an operator should hear at each start and reload.
    func warn() {
        let current = configuration.read { $0 }
        for warning in current.warnings { log("warning: \(warning)") }
        if current.requiresListedMachine, let count = try? store.use({ try $0.countKeysWithoutMachine() }), count > 0 {
            log("warning: require_listed_machine refuses the keys that have no machine: \(count)")
        }
    }
}

/// One request being answered, under the configuration that stood when it came.
struct Exchange {
    let service: Service
    let request: Request
    let configuration: Configuration
    let client: IPAddress?

    init(of request: Request, in service: Service) {
        self.service = service
        self.request = request
        configuration = service.configuration.read { $0 }
        client = request.client(behind: configuration.trustedProxies)
    }

    var store: Store { service.store }
    var views: Views { Views(baseURL: service.baseURL, configuration: configuration) }
}
