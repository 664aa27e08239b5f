import KeystoreDeviceAuthn
import KeystoreJSON
import SecretMemory

/// The routes of the admin listener, but for those of machines. The router has checked the token.
extension Exchange {
    private static let pageSizes: ClosedRange<Int> = 1...1000
    /// Kratos's. No identity here has any but the first two.
    private static let credentialTypes: [String] = [
        "password", "deviceauthn", "oidc", "saml", "totp", "lookup_secret", "webauthn", "passkey", "code", "profile",
        "identifier_first", "link_recovery", "code_recovery",
    ]

    private var directory: Directory { Directory(store, configuration) }

    /// The third segment, as in `/admin/identities/ID`.
    var idInPath: String { request.path.dropFirst(2).first ?? "" }

    func createIdentity() throws -> Response {
        let body = try IdentityBody(request.json())
        let identity = try directory.add(traits: body.traits, password: hash(in: body), state: body.state ?? .active)
        return Response(201, views.identity(identity, credentials: views.credentials(of: identity, keys: nil)))
    }

    func updateIdentity() throws -> Response {
        let body = try IdentityBody(request.json())
        let identity = try directory.update(
            identityInPath(), traits: body.traits, password: hash(in: body), state: body.state)
        return Response(views.identity(identity, credentials: views.credentials(of: identity, keys: nil)))
    }

    func listIdentities() throws -> Response {
        // Every read is of the latest state, which meets either.
        _ = try choices("consistency", among: ["strong", "eventual"])
        let (size, last) = try paging(by: UUID.init)
        // An empty one finds nobody, and not everybody.
        if let name = request.parameters("credentials_identifier").first {
            guard last == nil else {
                throw APIError(400, "credentials_identifier finds one page. Leave page_token out.")
            }
            let found = try store.use { try Identifier(name).flatMap($0.identity(named:)) }
            return Response(found.map { [views.identity($0)] } ?? [])
        }
        let (page, hasMore) = try directory.page(after: last, size: size)
        return paged(page.map { views.identity($0) }, size: size, next: hasMore ? page.last?.id.text : nil)
    }

    func showIdentity() throws -> Response {
        let id = try identityInPath()
        let showsKeys = try choices("include_credential", among: Self.credentialTypes).contains(
            Method.deviceKey.rawValue)
        return try store.use { tables in
            guard let identity = try tables.identity(id) else { throw Directory.unknownIdentity }
            let keys = showsKeys ? try tables.keys(of: id) : nil
            return Response(views.identity(identity, credentials: views.credentials(of: identity, keys: keys)))
        }
    }

    func deleteIdentity() throws -> Response { removed(try directory.delete(identityInPath())) }

    func removeKeys() throws -> Response {
        guard let text = request.parameter("identifier"), text == "*" || KeyID(text) != nil else {
            throw APIError(400, "The parameter identifier is a client_key_id, or * for all.")
        }
        return removed(try directory.removeKeys(KeyID(text), of: identityInPath()))
    }

    func inviteAsAdmin() throws -> Response {
        let body = try request.json()
        try body.refuseFields(beyond: ["identity_id", "expires_in"])
        var fields = try Fields(body, .ignoreUnknown)
        guard let id = UUID(try fields.required("identity_id")) else { throw Directory.unknownIdentity }
        return Response(201, try directory.invite(id, lasting: fields.optional("expires_in")))
    }

    func showMetrics() -> Response {
        let text = service.metrics.text(passwordHashesPeak: service.hashing.peak)
        return Response(200, body: SecretBytes(copying: text.utf8), type: "text/plain; version=0.0.4; charset=utf-8")
    }

    /// The size of the page that is asked for, and the id after which it starts.
    func paging<ID>(by read: (String) -> ID?) throws(APIError) -> (size: Int, last: ID?) {
        let token = request.parameter("page_token")
        let last = token.flatMap(read)
        guard let size = Int(request.parameter("page_size") ?? "250"), Self.pageSizes.contains(size),
            (token == nil) == (last == nil)
        else {
            throw APIError(400, "page_size is 1 to \(Self.pageSizes.upperBound), and page_token is from a Link header.")
        }
        return (size, last)
    }

    func paged(_ items: [some JSONEncodable], size: Int, next token: String?, filter: String = "") -> Response {
        let url = "\(configuration.adminSite.baseURL ?? "")/\(request.path.joined(separator: "/"))"
        var response = Response(items)
        response.add("Link", token.map { "<\(url)?page_size=\(size)&page_token=\($0)\(filter)>; rel=\"next\"" })
        return response
    }

    func countRemovals(_ count: Int) {
        for _ in 0..<count { service.metrics.count(.removed) }
    }

    private func hash(in body: IdentityBody) throws -> PasswordHash? {
        try body.password.map { text in
            try service.hashing.take(for: nil, within: configuration.limits) { try directory.hash(text.utf8) }
        }
    }

    private func identityInPath() throws(APIError) -> UUID {
        guard let id = UUID(idInPath) else { throw Directory.unknownIdentity }
        return id
    }

    private func removed(_ count: Int) -> Response {
        countRemovals(count)
        return .noContent
    }
}
