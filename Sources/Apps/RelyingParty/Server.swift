import KeystoreAttestation
import KeystoreCryptography
import KeystorePOSIX
import KeystoreWebClient
import SecretMemory

/// A running server: its two listeners, and the threads that look after it.
package final class Server {
    /// What the command line gives.
    package struct Options {
        package var database: String?
        package var secretsFile: String?
        package var adminTokenFile: String?
        fileprivate let listen: String
        fileprivate let adminListen: String

        package init(listen: String, adminListen: String) {
            self.listen = listen
            self.adminListen = adminListen
        }
    }

    private let service: Service
    private let scope: String
    private let listeners: [HTTPServer]

    package init(_ configuration: Configuration, _ options: Options, log: @escaping @Sendable (String) -> Void) throws {
        let address = try DatabaseAddress(options.database, configuration)
        guard let secretsFile = options.secretsFile ?? address.folder.map({ $0 + "/secrets.json" }) else {
            throw SetupError(
                "with PostgreSQL the server's keys have no usual place",
                nextStep: "Add --secrets-file FILE, the same for every instance.")
        }
        let addresses = try Self.addresses(options, configuration)
        let (socket, url) = try Self.listen(addresses.public, configuration.publicSite)
        let (adminSocket, adminURL) = try Self.listen(addresses.admin, configuration.adminSite)
        // A start that fails on this file should not have migrated the database.
        if try Files.status(of: secretsFile) != nil { _ = try ServerSecrets(file: secretsFile) }
        let store = try Store(address)
        let secrets = try Self.secrets(in: secretsFile, of: store, log: log)
        let token = try Self.adminToken(in: options.adminTokenFile, beside: secretsFile, log: log)

        try store.use { try $0.noteFormerAndroidApps(configuration.trust.android.apps) }

        let baseURL = configuration.publicSite.baseURL ?? url
        var scoped = configuration
        scope = Origin(baseURL)?.description ?? baseURL
        scoped.trust.scope = scope
        service = Service(store: store, secrets: secrets, baseURL: baseURL, configuration: scoped, log: log)
        service.warn()
        let hasList = service.refreshRevocations()

        let limits = configuration.limits
        let routers = [nil, token].map { [service] in Router(service: service, adminToken: $0) }
        listeners = try [
            HTTPServer(
                on: socket, tls: configuration.publicSite.tls, connections: limits.connections,
                perAddress: limits.connectionsPerAddress, proxies: configuration.trustedProxies
            ) { routers[0].answer($0) },
            HTTPServer(
                on: adminSocket, tls: configuration.adminSite.tls, connections: Limits.adminConnections, perAddress: 0
            ) {
                routers[1].answer($0)
            },
        ]
        try startBackgroundWork(hasList: hasList)
        log("listening on \(url)")
        log("admin listening on \(adminURL)")
    }

    /// Finds the faults in the settings that a start would, without opening the database or a port.
    package static func check(_ configuration: Configuration, _ options: Options) throws {
        _ = try DatabaseAddress(options.database, configuration)
        _ = try addresses(options, configuration)
        if let file = options.secretsFile, try Files.status(of: file) != nil { _ = try ServerSecrets(file: file) }
        _ = try options.adminTokenFile.map(SecretFile.token)
        for site in [configuration.publicSite, configuration.adminSite] { _ = try site.tls.map(TLSIdentity.init) }
        try configuration.checkRevocationList()
    }

    /// Reads the configuration and its lists again, and keeps the old one if the new one is faulty.
    package func reload() {
        let old = service.configuration.read { $0 }
        do {
            var new = try Configuration(file: old.file, isDevelopment: old.isDevelopment)
            new.trust.scope = scope
            service.replaceConfiguration(with: new)
            // A database that is down must not hold the settings back. The next start notes them.
            try? service.store.use { [new] in try $0.noteFormerAndroidApps(new.trust.android.apps) }
            service.warn()
            service.log("configuration reloaded; addresses, TLS files, dsn and connection limits need a restart")
        } catch {
            service.log("the old configuration stays in force: \(error)")
        }
    }

    /// Lets the requests that are being answered finish their work, and for a while send their replies.
    package func stop() {
        let deadline = Clocks.monotonic + Limits.timeout
        for listener in listeners { listener.connections.refuseFurtherWork() }
        for listener in listeners { listener.connections.awaitReplies(until: deadline) }
        for listener in listeners { listener.stop() }
        service.store.close()
    }

    private func startBackgroundWork(hasList: Bool) throws(SystemError) {
        let service = service
        let listeners = listeners
        try every(.seconds(1), "drop slow connections") {
            for listener in listeners { listener.connections.dropSlow() }
        }
        let sender = HookSender(service: service)
        try every(.seconds(1), "call the hooks") { try sender.deliverWhatIsDue() }
        try every(.seconds(60), "clean up") {
            service.rates.forgetIdle()
            service.misses.forgetIdle()
            while try service.store.use({ try $0.sweep() }) {}
        }
        try Threads.spawn {
            service.keepRevocationsFresh(isCurrent: hasList)
        }
    }

    /// Logs the first of a run of failures.
    private func every(_ interval: Duration, _ task: String, _ work: @escaping @Sendable () throws -> Void)
        throws(SystemError)
    {
        try Threads.spawn { [service] in
            var isFailing = false
            while true {
                do {
                    try work()
                    isFailing = false
                } catch {
                    if !isFailing { service.log("cannot \(task): \(error)") }
                    isFailing = true
                }
                Clocks.sleep(for: interval)
            }
        }
    }

    private static func addresses(_ options: Options, _ configuration: Configuration) throws -> (
        public: ListenAddress, admin: ListenAddress
    ) {
        func checked(_ text: String, _ site: Site) throws -> ListenAddress {
            let address = try ListenAddress(text)
            guard site.isEncrypted || address.ip.isLoopback || configuration.isDevelopment else {
                throw SetupError(
                    "\(text) would carry passwords and tokens in plain HTTP",
                    nextStep: "Set tls for this listener under serve, or behind a proxy an https base_url.")
            }
            return address
        }
        let address = try checked(options.listen, configuration.publicSite)
        guard configuration.publicSite.baseURL != nil || !address.ip.isWildcard || configuration.isDevelopment else {
            throw SetupError(
                "\(options.listen) is no address that devices can use", nextStep: "Set serve.public.base_url.")
        }
        return (address, try checked(options.adminListen, configuration.adminSite))
    }

    private static func listen(_ address: ListenAddress, _ site: Site) throws -> (TCPListener, url: String) {
        let listener = try TCPListener(address)
        return (listener, "\(site.tls == nil ? "http" : "https")://\(listener.authority)")
    }

    private static func secrets(in path: String, of store: Store, log: (String) -> Void) throws -> ServerSecrets {
        if try store.use({ try $0.meta("secrets") }) == nil, try ServerSecrets.createIfAbsent(at: path) {
            log("made \(path); keep it secret, and back it up")
        }
        return try ServerSecrets.of(store, in: path)
    }

    private static func adminToken(in given: String?, beside secrets: String, log: (String) -> Void) throws
        -> SecretBytes
    {
        let path = given ?? Files.parent(of: secrets) + "/admin-token"
        if given == nil,
            try SecretFile.createIfAbsent(at: path, content: { try WrittenCode(randomSymbols: 48).symbols })
        {
            log("made the admin token in \(path)")
        }
        return try SecretFile.token(in: path)
    }
}
