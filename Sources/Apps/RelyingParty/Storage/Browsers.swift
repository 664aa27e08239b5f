import KeystoreCryptography
import KeystoreDatabase
import KeystoreWebClient
import SecretMemory

/// A one-time way for a browser to get a session's cookie at one origin.
struct BrowserLink {
    static let seconds: Int = 60

    let session: UUID
    let identity: UUID
    let returnTo: String
}

/// Links and cookies. Each is 200 random bits, of which only a hash is stored, and ends with its session.
extension Tables {
    /// Returns its code.
    func addLink(to returnTo: String, for session: UUID) throws -> SecretBytes {
        let code = try WrittenCode(randomSymbols: 40).symbols
        try sql.execute(
            """
            INSERT INTO links VALUES (\(HashFunction.sha256.hash(code)), \(session.text), \(returnTo),
                \(now + BrowserLink.seconds))
            """)
        return code
    }

    func link(_ code: SecretBytes) throws -> BrowserLink? {
        try sql.rows(
            """
            SELECT session, identity, return_to FROM links JOIN sessions ON sessions.id = links.session
                WHERE code = \(HashFunction.sha256.hash(code)) AND links.expires > \(now)
                AND links.expires <= \(latest + BrowserLink.seconds)
            """
        ).first.map { row in
            try BrowserLink(
                session: row.text(0).flatMap(UUID.init).orDamaged(),
                identity: row.text(1).flatMap(UUID.init).orDamaged(), returnTo: row.text(2).orDamaged())
        }
    }

    /// Returns false if another request was first.
    func spendLink(_ code: SecretBytes) throws -> Bool {
        try sql.execute("DELETE FROM links WHERE code = \(HashFunction.sha256.hash(code))") == 1
    }

    /// The oldest gives way. A browser keeps only its newest, so that is rarely one in use.
    func addCookie(at origin: Origin, for session: UUID) throws -> SecretBytes {
        let cookie = try WrittenCode(randomSymbols: 40).symbols
        let own: SQL = "session = \(session.text) AND origin = \(origin.description)"
        let last = try sql.rows("SELECT MAX(position) FROM cookies WHERE \(own)").first?.integer(0) ?? 0
        try sql.execute("DELETE FROM cookies WHERE \(own) AND position <= \(last + 1 - Limits.cookies)")
        try sql.execute(
            """
            INSERT INTO cookies VALUES (\(HashFunction.sha256.hash(cookie)), \(session.text), \(origin.description),
                \(last + 1))
            """)
        return cookie
    }

    func session(cookie: SecretBytes, at origin: Origin) throws -> Session? {
        try sql.rows(
            "SELECT session FROM cookies WHERE token = \(HashFunction.sha256.hash(cookie)) AND origin = \(origin.description)"
        ).first.flatMap { try session($0.text(0).flatMap(UUID.init).orDamaged()) }
    }
}
