import DeviceAuthn
import JSON
import SecretMemory

/// The routes of the admin listener. The router has checked the token.
extension Exchange {
    private static let pageSizes: ClosedRange<Int> = 1...1000

    func createIdentity() throws -> Response {
        let body: JSON = try request.json()
        let credential: JSON? = body["credentials"]?["password"]?["config"]
        // To ignore either would make another identity than the one asked for.
        guard credential?["hashed_password"] == nil else {
            throw APIError(400, "hashed_password cannot be imported. Give password.")
        }
        guard try body["state"].map({ try String(json: $0, .ignoreUnknown) }) ?? "active" == "active" else {
            throw APIError(400, "The only state of an identity is active.")
        }
        let password: PasswordHash? = try credential?["password"].map { text in
            try service.hashing.take(among: configuration.limits.passwordHashes) {
                try PasswordHash(of: SecretText(json: text, .ignoreUnknown).utf8)
            }
        }
        let identity: Identity = try Directory(store).add(traits: body["traits"] ?? .null, password: password)
        return Response(201, views.identity(identity, credentials: views.credentials(of: identity, keys: nil)))
    }

    func listIdentities() throws -> Response {
        if let name: String = request.parameter("credentials_identifier") {
            let found: Identity? = try store.use { try Identifier(name).flatMap($0.identity(named:)) }
            return Response(found.map { [views.identity($0)] } ?? [])
        }
        let token: String? = request.parameter("page_token")
        guard let size: Int = Int(request.parameter("page_size") ?? "250"), Self.pageSizes.contains(size),
            token.map({ UUID($0) != nil }) ?? true
        else {
            throw APIError(400, "page_size is 1 to \(Self.pageSizes.upperBound), and page_token is from a Link header.")
        }
        let page: [Identity] = try Directory(store).page(after: token.flatMap(UUID.init), size: size + 1)
        var response: Response = Response(page.prefix(size).map { views.identity($0) })
        if page.count > size {
            let next: String = "/admin/identities?page_size=\(size)&page_token=\(page[size - 1].id.text)"
            response.headers.append(("Link", "<\(configuration.adminSite.baseURL ?? "")\(next)>; rel=\"next\""))
        }
        return response
    }

    func showIdentity() throws -> Response {
        let id: UUID = try identityInPath()
        let showsKeys: Bool = request.query.contains { $0 == ("include_credential", Method.deviceKey.rawValue) }
        return try store.use { tables in
            guard let identity: Identity = try tables.identity(id) else { throw Directory.unknownIdentity }
            let keys: [DeviceKey]? = showsKeys ? try tables.keys(of: id) : nil
            return Response(views.identity(identity, credentials: views.credentials(of: identity, keys: keys)))
        }
    }

    func deleteIdentity() throws -> Response { removed(try Directory(store).delete(identityInPath())) }

    func removeKeys() throws -> Response {
        guard let text: String = request.parameter("identifier"), text == "*" || KeyID(text) != nil else {
            throw APIError(400, "The parameter identifier is a client_key_id, or * for all.")
        }
        return removed(try Directory(store).removeKeys(KeyID(text), of: identityInPath()))
    }

    func inviteAsAdmin() throws -> Response {
        var fields: Fields = try Fields(request.json(), .ignoreUnknown)
        guard let id: UUID = UUID(try fields.required("identity_id")) else { throw Directory.unknownIdentity }
        return Response(201, try Directory(store).invite(id))
    }

    func showMetrics() -> Response {
        let text: String = service.metrics.text(passwordHashesPeak: service.hashing.peak)
        return Response(200, body: SecretBytes(copying: text.utf8), type: "text/plain; version=0.0.4; charset=utf-8")
    }

    private func identityInPath() throws(APIError) -> UUID {
        guard let id: UUID = request.path.dropFirst(2).first.flatMap(UUID.init) else { throw Directory.unknownIdentity }
        return id
    }

    private func removed(_ count: Int) -> Response {
        for _ in 0..<count { service.metrics.count(.removed) }
        return .noContent
    }
}
