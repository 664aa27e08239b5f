import KeystoreDatabase
import KeystoreDeviceAuthn

struct Flow: Sendable {
    enum Purpose: String, Sendable {
        /// Opens a session.
        case login
        /// Proves a first factor again, within a session.
        case refresh
        /// Raises a session to `aal2`.
        case stepUp = "step-up"
        case settings

        var route: String { self == .settings ? "settings" : "login" }
    }

    /// How long an expired flow is still answered with a new one.
    static let keptSeconds: Int = 3600

    let id: UUID
    let purpose: Purpose
    /// Nil only for a login.
    let identity: UUID?
    var nonce: Nonce
    var hasSucceeded: Bool = false
    let issued: Int
    let expires: Int
}

extension Tables {
    func openFlow(_ purpose: Flow.Purpose, for identity: UUID?, lasting seconds: Int) throws -> Flow {
        let flow = try Flow(
            id: UUID(), purpose: purpose, identity: identity, nonce: Nonce(), issued: now, expires: now + seconds)
        try sql.execute(
            """
            INSERT INTO flows VALUES (\(flow.id.text), \(purpose.rawValue), \(identity?.text), \(flow.nonce.bytes), 0,
                \(flow.issued), \(flow.expires))
            """)
        return flow
    }

    func flow(_ id: UUID, locking: Bool = false) throws -> Flow? {
        let lock = locking ? sql.rowLock : ""
        return try sql.rows(
            "SELECT purpose, identity, nonce, succeeded, issued, expires FROM flows WHERE id = \(id.text)\(lock)"
        ).first.map { row in
            try Flow(
                id: id, purpose: row.text(0).flatMap(Flow.Purpose.init).orDamaged(),
                identity: row.text(1).map { try UUID($0).orDamaged() },
                nonce: row.blob(2).flatMap(Nonce.init(bytes:)).orDamaged(), hasSucceeded: row.integer(3) == 1,
                issued: row.integer(4).orDamaged(), expires: row.integer(5).orDamaged())
        }
    }

    /// Gives the flow a new nonce and returns the one that it had, which no other submission gets.
    func spendNonce(of flow: inout Flow) throws -> Nonce {
        guard let spent = try self.flow(flow.id, locking: true)?.nonce else { throw APIError.unknownFlow }
        flow.nonce = try Nonce()
        flow.hasSucceeded = false
        try sql.execute("UPDATE flows SET nonce = \(flow.nonce.bytes), succeeded = 0 WHERE id = \(flow.id.text)")
        return spent
    }

    func delete(_ flow: Flow) throws { try sql.execute("DELETE FROM flows WHERE id = \(flow.id.text)") }

    func markSucceeded(_ flow: inout Flow) throws {
        flow.hasSucceeded = true
        try sql.execute("UPDATE flows SET succeeded = 1 WHERE id = \(flow.id.text)")
    }
}
