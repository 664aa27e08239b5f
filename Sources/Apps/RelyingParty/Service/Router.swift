import Glibc
import KeystoreDatabase
import KeystoreDeviceAuthn
import KeystoreJSON
import KeystorePOSIX
import SecretMemory

/// Takes a listener's requests to their routes. It is the one place where errors become replies.
struct Router: Sendable {
    private struct Route: Sendable {
        let method: String
        let pattern: String
        /// The admin listener refuses all others.
        let parameters: [String]
        /// Those that Kratos has here and this server lacks. The public listener refuses them, and ignores unknown ones.
        let unsupported: [String]
        let handle: @Sendable (Exchange) throws -> Response

        init(
            _ method: String, _ pattern: String, taking parameters: [String] = [], refusing unsupported: [String] = [],
            _ handle: @escaping @Sendable (Exchange) throws -> Response
        ) {
            self.method = method
            self.pattern = pattern
            self.parameters = parameters
            self.unsupported = unsupported
            self.handle = handle
        }

        /// libmicrohttpd leaves the body out of the reply to a `HEAD`. A link checker's `HEAD` must not spend a link.
        var methods: [String] { method == "GET" && pattern != BrowserEntry.route ? [method, "HEAD"] : [method] }

        func matches(_ path: [String]) -> Bool {
            pattern.split(separator: "/").elementsEqual(path) { $0.first == ":" || $0 == $1 }
        }
    }

    /// They count against the rate only when they find no session.
    private static let backendRoutes: [Route] = [
        Route("GET", "/sessions/whoami") { try $0.whoAmI() },
        Route("GET", "/device/admit") { try $0.admitRequest() },
    ]

    private static let healthRoutes: [Route] = [
        Route("GET", "/health/alive") { _ in Response(JSON(["status": "ok"])) },
        Route("GET", "/health/ready") { exchange in
            try exchange.service.readiness.check(exchange.store)
            return Response(JSON(["status": "ok"]))
        },
    ]

    private static let publicRoutes: [Route] =
        healthRoutes + backendRoutes + [
            Route(
                "GET", "/self-service/login/api",
                refusing: ["return_session_token_exchange_code", "return_to", "organization", "via", "identity_schema"]
            ) { try $0.beginLogin() },
            Route("GET", "/self-service/login/flows") { try $0.showFlow(ofSettings: false) },
            Route("POST", "/self-service/login") { try $0.submitLogin() },
            Route("GET", "/self-service/settings/api", refusing: ["organization"]) { try $0.beginSettings() },
            Route("GET", "/self-service/settings/flows") { try $0.showFlow(ofSettings: true) },
            Route("POST", "/self-service/settings") { try $0.submitSettings() },
            Route("DELETE", "/self-service/logout/api") { try $0.logOut() },
            Route("POST", "/device/invitations") { try $0.inviteFromSession() },
            Route("POST", CheckIn.route) { try $0.checkIn() },
            Route("GET", CheckIn.issuerRoute) { $0.showLeaseIssuer() },
            Route("POST", "/device/attestation-key") { try $0.certifyAttestationKey() },
            Route("POST", BrowserEntry.linksRoute) { try $0.makeBrowserLink() },
            Route("GET", BrowserEntry.route) { try $0.enterBrowser() },
            Route("GET", "/.well-known/jwks.json") { $0.showTokenKeys() },
        ]

    private static let adminRoutes: [Route] =
        healthRoutes + [
            Route("POST", "/admin/identities") { try $0.createIdentity() },
            Route(
                "GET", "/admin/identities",
                taking: ["credentials_identifier", "page_size", "page_token", "consistency"]
            ) { try $0.listIdentities() },
            Route("GET", "/admin/identities/:id", taking: ["include_credential"]) { try $0.showIdentity() },
            Route("PUT", "/admin/identities/:id") { try $0.updateIdentity() },
            Route("DELETE", "/admin/identities/:id") { try $0.deleteIdentity() },
            Route("DELETE", "/admin/identities/:id/credentials/deviceauthn", taking: ["identifier"]) {
                try $0.removeKeys()
            },
            // A 404 would say that the identity has no such credential.
            Route("DELETE", "/admin/identities/:id/credentials/:type", taking: ["identifier"]) { _ in
                throw APIError(400, "Only credentials of the type deviceauthn can be deleted.")
            },
            Route("GET", "/admin/machines", taking: ["name", "page_size", "page_token"]) { try $0.listMachines() },
            Route("GET", "/admin/machines/:id") { try $0.showMachine() },
            Route("PUT", "/admin/machines/:id") { try $0.putMachine() },
            Route("DELETE", "/admin/machines/:id") { try $0.deleteMachine() },
            Route("POST", "/admin/machines/:id/revoke") { try $0.revokeMachine() },
            Route("POST", "/device/invitations") { try $0.inviteAsAdmin() },
            Route("GET", "/metrics") { $0.showMetrics() },
        ]

    let service: Service
    /// Nil for the public listener.
    let adminToken: SecretBytes?

    func answer(_ request: Request) -> Response {
        let exchange = Exchange(of: request, in: service)
        let routes = (adminToken == nil ? Self.publicRoutes : Self.adminRoutes).filter {
            $0.matches(request.path)
        }
        let route = routes.first { $0.methods.contains(request.method) }
        let isProbe = route != nil && request.path.first == "health"
        var response: Response
        do {
            if let adminToken {
                guard request.bearerToken == adminToken else {
                    throw APIError(401, "Send the admin token as a bearer token.")
                }
                if let route, !isProbe { try exchange.refuseParameters(beyond: route.parameters) }
            } else if !isProbe, !Self.backendRoutes.contains(where: { $0.pattern == route?.pattern }) {
                try service.rates.admit(exchange.client, perMinute: exchange.configuration.limits.requestsPerMinute)
            }
            guard Request.isFramedClearly(by: request.headers) else {
                throw APIError(400, "Give one Content-Length, or else chunks, and no blank in a header's name.")
            }
            guard let body = request.body else { throw APIError(413, "The body is over \(Limits.bodyBytes) bytes.") }
            guard !routes.isEmpty else { throw APIError(404, "There is no such route on this listener.") }
            guard let route else { throw APIError(405, "This route takes another method.") }
            try exchange.refuseParameters(among: route.unsupported)
            let memory = try MemoryClaim(body.count * Limits.copiesOfBody)
            defer { memory.release() }
            response = try route.handle(exchange)
        } catch {
            response = refusal(for: error).response
        }
        if response.status == 405 {
            response.add("Allow", Set(routes.flatMap(\.methods)).sorted().joined(separator: ", "))
        }
        // A path or a query may hold a secret that a client put there by mistake, so only the route is named.
        let name = route.map { "\(request.method) \($0.pattern)" } ?? "unknown"
        service.metrics.count(.requests, ["route": name, "status": String(response.status)])
        if !isProbe || response.status != 200 {
            service.log("\(exchange.client?.description ?? "-") \(name) \(response.status)")
        }
        return response
    }

    private func refusal(for error: any Error) -> APIError {
        switch error {
        case let error as APIError: return error
        case let error as JSONError: return APIError(400, "In the body, \(error).")
        case let error as SystemError where error.code == ENOMEM:
            service.log("a request was refused for lack of memory")
            return .busy
        case is DatabaseError:
            service.log("the database failed: \(error)")
            return APIError(503, "The server cannot use its database. Try again shortly.", retryAfter: 5)
        default:
            service.log("a request failed: \(error)")
            return APIError(500, "The server failed. Its log says why.")
        }
    }
}
