import KeystoreDeviceAuthn
import KeystoreJSON
import KeystorePOSIX
import SecretMemory

/// The routes of the admin listener. The router has checked the token.
extension Exchange {
    private static let pageSizes: ClosedRange<Int> = 1...1000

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
        // An empty one finds nobody, and not everybody.
        if let name = request.query.first(where: { $0.name == "credentials_identifier" })?.value {
            let found = try store.use { try Identifier(name).flatMap($0.identity(named:)) }
            return Response(found.map { [views.identity($0)] } ?? [])
        }
        let token = request.parameter("page_token")
        guard let size = Int(request.parameter("page_size") ?? "250"), Self.pageSizes.contains(size),
            token.map({ UUID($0) != nil }) ?? true
        else {
            throw APIError(400, "page_size is 1 to \(Self.pageSizes.upperBound), and page_token is from a Link header.")
        }
        let page = try directory.page(after: token.flatMap(UUID.init), size: size + 1)
        var response = Response(page.prefix(size).map { views.identity($0) })
        if page.count > size {
            let next = "/admin/identities?page_size=\(size)&page_token=\(page[size - 1].id.text)"
            response.headers.append(("Link", "<\(configuration.adminSite.baseURL ?? "")\(next)>; rel=\"next\""))
        }
        return response
    }

    func showIdentity() throws -> Response {
        let id = try identityInPath()
        let showsKeys = request.query.contains { $0 == ("include_credential", Method.deviceKey.rawValue) }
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

    /// A filter that is passed over would have a script act on identities that it never asked for.
    func refuseParameters(beyond known: [String]) throws(APIError) {
        for (name, _) in request.query {
            guard known.contains(name) else {
                throw APIError(
                    400, "This route takes no parameter \(String(name.unicodeScalars.prefix(64)).printable).")
            }
            guard name == "include_credential" || request.query.count(where: { $0.name == name }) == 1 else {
                throw APIError(400, "The parameter \(name) is given twice.")
            }
        }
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
