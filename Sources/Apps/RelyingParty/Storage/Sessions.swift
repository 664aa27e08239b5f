import Cryptography
import Database
import DeviceAuthn
import SecretMemory

enum Method: String, Sendable {
    case password
    case deviceKey = "deviceauthn"
    case invitation = "lookup_secret"

    var level: Int { self == .password ? 1 : 2 }
}

struct Session: Sendable {
    let id: UUID
    let identity: Identity
    let issued: Int
    /// When the user last signed in with a first factor. A step-up does not move it.
    let firstFactor: Int
    let expires: Int
    /// Oldest first.
    let proofs: [(method: Method, completed: Int)]

    var level: Int { proofs.map(\.method.level).max() ?? 1 }
}

extension Tables {
    /// A session with nothing proved yet, and its token: 200 random bits, of which only a hash is stored.
    func openSession(for identity: Identity, lasting seconds: Int) throws -> (id: UUID, token: SecretBytes) {
        let id: UUID = try UUID()
        let token: SecretBytes = try SecretBytes(joining: Array("dbst_".utf8), WrittenCode(randomSymbols: 40).symbols)
        try sql.execute(
            """
            INSERT INTO sessions VALUES (\(id.text), \(HashFunction.sha256.hash(token)), \(identity.id.text), \(now),
                \(now), \(now + seconds))
            """)
        return (id, token)
    }

    /// The session ends when one of `keys` is removed.
    func addProof(_ method: Method, keys: [KeyID], isFirstFactor: Bool, to session: UUID) throws {
        for key: String in keys.isEmpty ? [""] : keys.map(\.text) {
            try sql.execute(
                """
                INSERT INTO proofs VALUES (\(session.text), \(method.rawValue), \(key), \(now))
                    ON CONFLICT (session, method, key) DO UPDATE SET completed = excluded.completed
                """)
        }
        if isFirstFactor { try sql.execute("UPDATE sessions SET first_factor = \(now) WHERE id = \(session.text)") }
    }

    func session(token: SecretBytes?) throws -> Session? {
        try token.flatMap { try session("token = \(HashFunction.sha256.hash($0))") }
    }

    /// The session as it is under its identity's lock, and its own against a logout.
    func lockSession(_ id: UUID, of identity: UUID) throws -> Session {
        guard try self.identity(identity, locking: true) != nil,
            let session: Session = try session("id = \(id.text)\(sql.rowLock)")
        else { throw APIError.inactiveSession }
        return session
    }

    /// Returns whether there was one.
    func endSession(token: SecretBytes) throws -> Bool {
        try sql.execute("DELETE FROM sessions WHERE token = \(HashFunction.sha256.hash(token))") == 1
    }

    private func session(_ condition: SQL) throws -> Session? {
        let found: [Row] = try sql.rows(
            "SELECT id, identity, issued, first_factor, expires FROM sessions WHERE expires > \(now) AND \(condition)")
        guard let row: Row = found.first,
            let identity: Identity = try identity(row.text(1).flatMap(UUID.init).orDamaged())
        else { return nil }
        let proofs: [Row] = try sql.rows(
            """
            SELECT DISTINCT method, completed FROM proofs WHERE session = \(row.text(0))
                ORDER BY completed, method DESC
            """)
        return try Session(
            id: row.text(0).flatMap(UUID.init).orDamaged(), identity: identity, issued: row.integer(2).orDamaged(),
            firstFactor: row.integer(3).orDamaged(), expires: row.integer(4).orDamaged(),
            proofs: proofs.map { try ($0.text(0).flatMap(Method.init).orDamaged(), $0.integer(1).orDamaged()) })
    }
}
