import KeystoreJSON

/// Finding the caller's session. One counts only while the settings accept all that it rests on.
extension Exchange {
    func session(in tables: Tables, locking: Bool = false) throws -> Session? {
        guard let session = try tables.session(token: request.sessionToken, locking: locking) else { return nil }
        return try isAccepted(session, in: tables) ? session : nil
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

    /// A backend asks for every request that it serves, so only a miss counts against its address.
    func whoAmI() throws -> Response {
        let found: Response? = try request.sessionToken.flatMap { _ in
            try store.use { tables in
                guard let session = try session(in: tables) else { return nil }
                guard session.level < 2, configuration.whoAmINeedsSecondFactor,
                    try tables.needsSecondFactor(session.identity.id)
                else { return Response(views.session(session)) }
                var refusal = APIError.noSecondFactor
                refusal.level = session.level
                return refusal.response
            }
        }
        if let found { return found }
        try countAgainstRate()
        throw APIError.inactiveSession
    }

    func countAgainstRate() throws(APIError) {
        try service.rates.admit(client, perMinute: configuration.limits.requestsPerMinute)
    }

    private func isAccepted(_ session: Session, in tables: Tables) throws -> Bool {
        var hasFirstFactor = session.has(.password) && configuration.allowsPasswords
        for proof in session.proofs {
            if proof.method == .invitation, !configuration.allowsInvitations { return false }
            guard let id = proof.key else { continue }
            guard configuration.isEnabled, let key = try tables.key(id), try isStillTrusted(key, in: tables) else {
                return false
            }
            if proof.method == .deviceKey, mayBeFirstFactor(key) { hasFirstFactor = true }
        }
        return hasFirstFactor
    }
}
