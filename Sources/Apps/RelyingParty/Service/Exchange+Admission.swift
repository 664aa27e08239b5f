import KeystoreCryptography
import KeystoreDeviceAuthn
import KeystoreJSON
import KeystoreLease
import KeystorePOSIX
import KeystoreText
import KeystoreWebClient
import SecretMemory

/// What apps learn of a session, and the cookies and JWTs that they get in place of its token.
extension Exchange {
    static let cookieName: String = "__Host-devicebind"

    /// Throws unless a key that is still accepted has signed the session. `aal2` does not show that: an invitation gives
    /// it to any computer, which can then invite itself again.
    ///
    /// Returns the name of the key's machine, if it is listed. Apps never get its id, which follows the hardware for life.
    @discardableResult
    private func admit(_ session: Session, in tables: Tables) throws -> String? {
        for id in session.signers.reversed() {
            guard let key = try tables.key(id), try objection(to: key, of: session.identity, in: tables) == nil
            else { continue }
            return try key.machine.flatMap(tables.machine)?.name
        }
        throw APIError(403, .notAdmitted, "No device key that is still accepted has signed this session.")
    }

    /// For nginx's `auth_request`.
    func admitRequest() throws -> Response {
        let origin = try request.parameter("origin").map { text throws(APIError) in
            guard let origin = Origin(text) else { throw APIError(400, "The parameter origin is like https://HOST.") }
            return origin
        }
        return try answerBackend { tables in
            // An app may have bearer tokens of its own, so a miss there does not hide the cookie.
            guard let session = try session(in: tables) ?? cookieSession(at: origin, in: tables) else { return nil }
            let machineName = try admit(session, in: tables)
            var response = Response.noContent
            response.add("X-Kratos-Authenticated-Identity-Id", session.identity.id.text)
            response.add("X-Devicebind-Identifier", session.identity.identifier.utf8.percentEncoded(sparing: "-._~"))
            response.add("X-Devicebind-Machine", machineName)
            return response
        }
    }

    func makeBrowserLink() throws -> Response {
        let identity = try signedInSession().identity
        var fields = try Fields(request.json(), .ignoreUnknown)
        let returnTo: String = try fields.required("return_to")
        return try store.transaction { tables in
            let session = try lockSession(of: identity.id, in: tables)
            try admit(session, in: tables)
            let start = "\(try appOrigin(of: returnTo))\(BrowserEntry.route)?code="
            let url = SecretBytes(joining: Array(start.utf8), try tables.addLink(to: returnTo, for: session.id))
            return Response(
                201,
                JSON(["url": SecretText(utf8: url), "expires_at": Timestamp.format(tables.now + BrowserLink.seconds)]))
        }
    }

    /// Trades a link for a cookie.
    func enterBrowser() throws -> Response {
        try store.transaction { tables in
            guard let code = request.query.first(where: { $0.name == "code" })?.value, let link = try tables.link(code),
                try tables.identity(link.identity, locking: true) != nil,
                let session = try accepted(tables.session(link.session, locking: true), in: tables),
                try tables.spendLink(code)
            else { throw APIError(403, "This link is used or has expired. Run 'devicebind open' again.") }
            try admit(session, in: tables)
            let cookie = try tables.addCookie(at: appOrigin(of: link.returnTo), for: session.id)
            let terms = "; Path=/; Max-Age=\(session.expires - tables.now); Secure; HttpOnly; SameSite=Lax"
            var response = Response(303)
            response.add("Location", link.returnTo)
            response.add("Referrer-Policy", "no-referrer")
            response.add(
                "Set-Cookie", secret: SecretBytes(joining: Array("\(Self.cookieName)=".utf8), cookie, Array(terms.utf8))
            )
            return response
        }
    }

    func token(named name: String, for session: Session, in tables: Tables) throws -> SecretBytes {
        guard let template = configuration.tokenizer[name] else {
            throw APIError(400, "tokenize_as names none of session.whoami.tokenizer.templates.")
        }
        let machineName = try admit(session, in: tables)
        return try template.signer.token(
            JSON([
                "iss": service.baseURL, "sub": session.identity.id, "aud": template.name, "sid": session.id,
                "jti": UUID(), "iat": tables.now, "nbf": tables.now,
                "exp": min(tables.now + template.seconds, session.expires), "email": session.identity.identifier,
                "machine_name": machineName,
            ]))
    }

    func showTokenKeys() -> Response { Response(JSON(["keys": configuration.tokenizer.keys.map(\.publicHalf)])) }

    private func cookieSession(at origin: Origin?, in tables: Tables) throws -> Session? {
        guard let origin, configuration.appOrigins.contains(origin),
            let cookie = request.cookie(Self.cookieName)
        else { return nil }
        return try accepted(tables.session(cookie: cookie, at: origin), in: tables)
    }

    private func appOrigin(of url: String) throws(APIError) -> Origin {
        guard url.utf8.count <= Limits.returnURLBytes, let origin = Origin(url) else {
            throw APIError(
                400,
                "return_to is like https://HOST/PATH, in at most \(Limits.returnURLBytes) visible ASCII characters.")
        }
        guard configuration.appOrigins.contains(origin) else {
            throw APIError(400, "\(origin) is not among selfservice.allowed_return_urls.")
        }
        return origin
    }
}
