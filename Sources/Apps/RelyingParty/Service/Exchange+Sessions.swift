import KeystoreJSON

/// Finding the caller's session. One counts only while the settings accept all that it rests on.
extension Exchange {
    func session(in tables: Tables, locking: Bool = false) throws -> Session? {
        try accepted(tables.session(token: request.sessionToken, locking: locking), in: tables)
    }

    func signedInSession() throws -> Session {
        guard let session = try store.use({ try session(in: $0) }) else { throw APIError.inactiveSession }
        return session
    }

    /// The session as it is under its identity's lock, and its own against a logout. It is found by the token again,
    /// so a request that began before a step-up gains nothing from it.
    func lockSession(of identity: UUID, in tables: Tables) throws -> Session {
        guard try tables.identity(identity, locking: true) != nil, let session = try session(in: tables, locking: true)
        else { throw APIError.inactiveSession }
        return session
    }

    func whoAmI() throws -> Response {
        try answerBackend { tables in
            guard let session = try session(in: tables) else { return nil }
            if session.level < 2, configuration.whoAmINeedsSecondFactor,
                try tables.needsSecondFactor(session.identity.id)
            {
                var refusal = APIError.noSecondFactor
                refusal.level = session.level
                throw refusal
            }
            let token = try request.parameter("tokenize_as").map { try self.token(named: $0, for: session, in: tables) }
            return Response(views.session(session, tokenized: token))
        }
    }

    /// A backend asks for every request that it serves, so only a miss, for which `answer` gives nil, counts against
    /// its address.
    func answerBackend(_ answer: (Tables) throws -> Response?) throws -> Response {
        if request.sessionToken ?? request.cookie(Self.cookieName) != nil, let found = try store.use(answer) {
            return found
        }
        try service.misses.admit(client, perMinute: configuration.limits.requestsPerMinute)
        throw APIError.inactiveSession
    }

    /// A session outlives its machine's place on the list. It is then only not admitted.
    func accepted(_ session: Session?, in tables: Tables) throws -> Session? {
        guard let session, session.identity.state == .active else { return nil }
        var hasFirstFactor = ownFactor(of: session.identity).map(session.has) ?? false
        for proof in session.proofs {
            if proof.factor.method == .invitation, !configuration.allowsInvitations { return nil }
            guard let id = proof.key else { continue }
            guard configuration.isEnabled, let key = try tables.key(id), try isStillTrusted(key, in: tables) else {
                return nil
            }
            if proof.factor == .deviceKey, mayBeFirstFactor(key) { hasFirstFactor = true }
        }
        return hasFirstFactor ? session : nil
    }

    /// The first factor that needs no key, and so the one with which an identity gets a key or a new PIN.
    func ownFactor(of identity: Identity) -> Factor? {
        if configuration.hasPassword(identity) { return .password }
        return configuration.allowsOpeningInvitations ? .openingInvitation : nil
    }
}
