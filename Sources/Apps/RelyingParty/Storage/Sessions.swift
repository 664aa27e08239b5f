import KeystoreCryptography
import KeystoreDatabase
import KeystoreDeviceAuthn
import SecretMemory

enum Method: String, Sendable {
    case password
    case deviceKey = "deviceauthn"
    case invitation = "lookup_secret"

    var level: Int { self == .password ? 1 : 2 }
}

struct Session: Sendable {
    struct Proof: Sendable {
        let method: Method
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

    var level: Int { proofs.map(\.method.level).max() ?? 1 }

    func has(_ method: Method) -> Bool { proofs.contains { $0.method == method } }
    func isSigned(by key: KeyID) -> Bool { proofs.contains { $0.method == .deviceKey && $0.key == key } }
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
    func addProof(_ method: Method, keys: [KeyID], isFirstFactor: Bool, to session: UUID) throws {
        for key in keys.isEmpty ? [""] : keys.map(\.text) {
            try sql.execute(
                """
                INSERT INTO proofs VALUES (\(session.text), \(method.rawValue), \(key), \(now))
                    ON CONFLICT (session, method, key) DO UPDATE SET completed = excluded.completed
                """)
        }
        if isFirstFactor { try sql.execute("UPDATE sessions SET first_factor = \(now) WHERE id = \(session.text)") }
    }

    /// As it is stored. `Exchange.session` also asks whether the settings still accept it.
    func session(token: SecretBytes?, locking: Bool = false) throws -> Session? {
        try token.flatMap { try session("token = \(HashFunction.sha256.hash($0))\(locking ? sql.rowLock : "" as SQL)") }
    }

    /// Returns whether there was one.
    func endSession(token: SecretBytes) throws -> Bool {
        try sql.execute("DELETE FROM sessions WHERE token = \(HashFunction.sha256.hash(token))") == 1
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
                    method: proof.text(0).flatMap(Method.init).orDamaged(),
                    key: proof.text(1).flatMap { $0.isEmpty ? nil : try KeyID($0).orDamaged() },
                    completed: proof.integer(2).orDamaged())
            })
    }
}
