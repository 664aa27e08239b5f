import KeystoreCryptography
import KeystoreDatabase
import KeystoreDeviceAuthn
import SecretMemory

/// As Ory's API names it.
enum Method: String, Sendable {
    case password
    case deviceKey = "deviceauthn"
    case invitation = "lookup_secret"
}

/// What a session can have proved.
enum Factor: String, Sendable {
    case password
    case deviceKey = "deviceauthn"
    /// An invitation as a step-up.
    case invitation = "lookup_secret"
    /// An administrator's invitation in place of a password.
    case openingInvitation = "opening_invitation"

    var method: Method {
        switch self {
        case .password: .password
        case .deviceKey: .deviceKey
        case .invitation, .openingInvitation: .invitation
        }
    }

    var level: Int {
        switch self {
        case .password, .openingInvitation: 1
        case .deviceKey, .invitation: 2
        }
    }
}

struct Session: Sendable {
    struct Proof: Sendable {
        let factor: Factor
        /// The key that signed, or one on which an invitation rests. The session ends with it.
        let key: KeyID?
        let completed: Int
    }

    let id: UUID
    let identity: Identity
    let issued: Int
    /// When the user last signed in with a first factor. A step-up does not move it.
    let firstFactor: Int
    let expires: Int
    /// Oldest first.
    let proofs: [Proof]

    var level: Int { proofs.map(\.factor.level).max() ?? 1 }
    /// The keys that signed its own logins and step-ups, oldest first.
    var signers: [KeyID] { proofs.filter { $0.factor == .deviceKey }.compactMap(\.key) }

    func has(_ factor: Factor) -> Bool { proofs.contains { $0.factor == factor } }
}

extension Tables {
    /// A session with nothing proved yet, and its token.
    func openSession(for identity: Identity, lasting seconds: Int) throws -> (id: UUID, token: SecretBytes) {
        let id = try UUID()
        let token = try Self.newToken()
        try sql.execute(
            """
            INSERT INTO sessions VALUES (\(id.text), \(HashFunction.sha256.hash(token)), \(identity.id.text), \(now),
                \(now), \(now + seconds))
            """)
        return (id, token)
    }

    /// The token that the session had stops working.
    func replaceToken(of session: UUID) throws -> SecretBytes {
        let token = try Self.newToken()
        try sql.execute("UPDATE sessions SET token = \(HashFunction.sha256.hash(token)) WHERE id = \(session.text)")
        return token
    }

    /// The session ends when one of `keys` is removed.
    func addProof(_ factor: Factor, keys: [KeyID], isFirstFactor: Bool, to session: UUID) throws {
        for key in keys.isEmpty ? [""] : keys.map(\.text) {
            try sql.execute(
                """
                INSERT INTO proofs VALUES (\(session.text), \(factor.rawValue), \(key), \(now))
                    ON CONFLICT (session, method, key) DO UPDATE SET completed = excluded.completed
                """)
        }
        if isFirstFactor { try sql.execute("UPDATE sessions SET first_factor = \(now) WHERE id = \(session.text)") }
    }

    /// Has a session that an invitation opened or raised end with this key. Its proofs become no younger by that.
    func tie(_ session: Session, to key: KeyID) throws {
        for proof in session.proofs.reversed() where proof.factor.method == .invitation {
            try sql.execute(
                """
                INSERT INTO proofs VALUES (\(session.id.text), \(proof.factor.rawValue), \(key.text), \(proof.completed))
                    ON CONFLICT DO NOTHING
                """)
        }
    }

    func session(_ id: UUID, locking: Bool = false) throws -> Session? {
        try session("id = \(id.text)\(locking ? sql.rowLock : "" as SQL)")
    }

    /// As it is stored. `Exchange.session` also asks whether the settings still accept it.
    func session(token: SecretBytes?, locking: Bool = false) throws -> Session? {
        try token.flatMap { try session("token = \(HashFunction.sha256.hash($0))\(locking ? sql.rowLock : "" as SQL)") }
    }

    /// Returns whether there was one.
    func endSession(token: SecretBytes) throws -> Bool {
        try sql.execute("DELETE FROM sessions WHERE token = \(HashFunction.sha256.hash(token))") == 1
    }

    /// Their cookies, links and invitations go with them.
    func endSessions(of identity: UUID, except kept: UUID? = nil) throws {
        try sql.execute("DELETE FROM sessions WHERE identity = \(identity.text) AND id <> \(kept?.text ?? "")")
    }

    /// 200 random bits, of which only a hash is stored.
    private static func newToken() throws -> SecretBytes {
        try SecretBytes(joining: Array("dbst_".utf8), WrittenCode(randomSymbols: 40).symbols)
    }

    private func session(_ condition: SQL) throws -> Session? {
        let found = try sql.rows(
            """
            SELECT id, identity, issued, first_factor, expires FROM sessions
                WHERE expires > \(now) AND issued <= \(latest) AND \(condition)
            """)
        guard let row = found.first,
            let identity = try identity(row.text(1).flatMap(UUID.init).orDamaged())
        else { return nil }
        let proofs = try sql.rows(
            "SELECT method, key, completed FROM proofs WHERE session = \(row.text(0)) ORDER BY completed, method DESC")
        return try Session(
            id: row.text(0).flatMap(UUID.init).orDamaged(), identity: identity, issued: row.integer(2).orDamaged(),
            firstFactor: row.integer(3).orDamaged(), expires: row.integer(4).orDamaged(),
            proofs: proofs.map { proof in
                try Session.Proof(
                    factor: proof.text(0).flatMap(Factor.init).orDamaged(),
                    key: proof.text(1).flatMap { $0.isEmpty ? nil : try KeyID($0).orDamaged() },
                    completed: proof.integer(2).orDamaged())
            })
    }
}
