import KeystoreDeviceAuthn
import KeystoreJSON
import SecretMemory

/// The routes of the admin listener. The router has checked the token.
extension Exchange {
    private static let pageSizes: ClosedRange<Int> = 1...1000
    /// Kratos's. No identity here has any but the first two.
    private static let credentialTypes: [String] = [
        "password", "deviceauthn", "oidc", "saml", "totp", "lookup_secret", "webauthn", "passkey", "code", "profile",
        "identifier_first", "link_recovery", "code_recovery",
    ]

    private var directory: Directory { Directory(store, configuration) }

    func createIdentity() throws -> Response {
        let new = try NewIdentity(request.json())
        let password = try new.password.map { text in
            try service.hashing.take(for: nil, within: configuration.limits) { try directory.hash(text.utf8) }
        }
        let identity = try directory.add(traits: new.traits, password: password)
        return Response(201, views.identity(identity, credentials: views.credentials(of: identity, keys: nil)))
    }

    func listIdentities() throws -> Response {
        // Every read is of the latest state, which meets either.
        _ = try choices("consistency", among: ["strong", "eventual"])
        let token = request.parameter("page_token")
        guard let size = Int(request.parameter("page_size") ?? "250"), Self.pageSizes.contains(size),
            token.map({ UUID($0) != nil }) ?? true
        else {
            throw APIError(400, "page_size is 1 to \(Self.pageSizes.upperBound), and page_token is from a Link header.")
        }
        // An empty one finds nobody, and not everybody.
        if let name = request.query.first(where: { $0.name == "credentials_identifier" })?.value {
            guard token == nil else {
                throw APIError(400, "credentials_identifier finds one page. Leave page_token out.")
            }
            let found = try store.use { try Identifier(name).flatMap($0.identity(named:)) }
            return Response(found.map { [views.identity($0)] } ?? [])
        }
        let (page, hasMore) = try directory.page(after: token.flatMap(UUID.init), size: size)
        var response = Response(page.map { views.identity($0) })
        if hasMore, let last = page.last {
            let next = "/admin/identities?page_size=\(size)&page_token=\(last.id.text)"
            response.headers.append(("Link", "<\(configuration.adminSite.baseURL ?? "")\(next)>; rel=\"next\""))
        }
        return response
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
        try body.refuseFields(beyond: ["identity_id"])
        var fields = try Fields(body, .ignoreUnknown)
        guard let id = UUID(try fields.required("identity_id")) else { throw Directory.unknownIdentity }
        return Response(201, try directory.invite(id))
    }

    func showMetrics() -> Response {
        let text = service.metrics.text(passwordHashesPeak: service.hashing.peak)
        return Response(200, body: SecretBytes(copying: text.utf8), type: "text/plain; version=0.0.4; charset=utf-8")
    }

    private func identityInPath() throws(APIError) -> UUID {
        guard let id = request.path.dropFirst(2).first.flatMap(UUID.init) else { throw Directory.unknownIdentity }
        return id
    }

    private func removed(_ count: Int) -> Response {
        for _ in 0..<count { service.metrics.count(.removed) }
        return .noContent
    }
}
