import KeystoreCryptography
import KeystoreDatabase
import KeystoreJSON
import KeystorePOSIX
import KeystoreText
import SecretMemory

/// What a user signs in as, in the one form in which it is stored and compared.
struct Identifier: Sendable {
    let text: String

    init?(_ typed: String) {
        guard let normal = SecretBytes(copying: typed.utf8.prefix(4 * Limits.identifierBytes)).normalized
        else { return nil }
        text = normal.withBytes { String(decoding: $0, as: UTF8.self) }.withoutSurroundingBlanks.lowercased()
        guard text.isName(ofAtMost: Limits.identifierBytes) else { return nil }
    }
}

extension String {
    /// Whether it is fit to store and to show: not empty, and nothing in it alters a display.
    func isName(ofAtMost bytes: Int) -> Bool {
        (1...bytes).contains(utf8.count) && !unicodeScalars.contains(where: \.altersDisplay)
    }
}

package struct Identity: Sendable {
    package enum State: String, Sendable {
        case active
        /// Suspended. It keeps its keys, and nothing signs it in.
        case inactive
    }

    package let id: UUID
    package internal(set) var identifier: String
    var traits: JSON
    var password: PasswordHash?
    let created: Int
    package internal(set) var state: State = .active

    package var summary: IdentitySummary {
        IdentitySummary(id: id, identifier: identifier, created: created, state: state)
    }
}

/// What a list shows of an identity.
package struct IdentitySummary: JSONEncodable {
    package let id: UUID
    package let identifier: String
    package let created: Int
    package let state: Identity.State

    package var json: JSON {
        JSON([
            "id": id, "traits": JSON(["email": identifier]), "created_at": Timestamp.format(created),
            "state": state.rawValue,
        ])
    }
}

extension Tables {
    /// Returns false if the identifier is taken.
    func insert(_ identity: Identity) throws -> Bool {
        try sql.execute(
            """
            INSERT INTO identities VALUES (\(identity.id.text), \(identity.identifier), \(identity.traits.text),
                \(identity.password?.stored), \(identity.created), 0, \(identity.state.rawValue))
                ON CONFLICT DO NOTHING
            """) == 1
    }

    /// Returns false if its identifier is another's.
    @discardableResult
    func update(_ identity: Identity) throws -> Bool {
        try sql.execute(
            """
            UPDATE identities SET identifier = \(identity.identifier), traits = \(identity.traits.text),
                password = \(identity.password?.stored), state = \(identity.state.rawValue)
                WHERE id = \(identity.id.text) AND NOT EXISTS (
                    SELECT 1 FROM identities WHERE identifier = \(identity.identifier) AND id <> \(identity.id.text))
            """) == 1
    }

    func identity(_ id: UUID, locking: Bool = false) throws -> Identity? {
        try identities("WHERE id = \(id.text)\(locking ? sql.rowLock : "" as SQL)").first
    }

    func identity(named identifier: Identifier) throws -> Identity? {
        try identities("WHERE identifier = \(identifier.text)").first
    }

    func identities(after last: UUID?, limit: Int) throws -> [Identity] {
        try identities("WHERE id > \(last?.text ?? "") ORDER BY id LIMIT \(limit)")
    }

    func summaries(after last: String, limit: Int) throws -> [IdentitySummary] {
        try sql.rows(
            """
            SELECT id, identifier, created, state FROM identities WHERE identifier > \(last)
                ORDER BY identifier LIMIT \(limit)
            """
        ).map { row in
            try IdentitySummary(
                id: row.text(0).flatMap(UUID.init).orDamaged(), identifier: row.text(1).orDamaged(),
                created: row.integer(2).orDamaged(), state: row.text(3).flatMap(Identity.State.init).orDamaged())
        }
    }

    /// Whether the password alone falls short: the identity has a key, or one was taken from it and not replaced.
    func needsSecondFactor(_ id: UUID) throws -> Bool {
        try !sql.rows(
            """
            SELECT 1 FROM identities WHERE id = \(id.text)
                AND (needs_invitation = 1 OR EXISTS (SELECT 1 FROM keys WHERE identity = \(id.text)))
            """
        ).isEmpty
    }

    func setNeedsInvitation(_ isNeeded: Bool, for id: UUID) throws {
        try sql.execute("UPDATE identities SET needs_invitation = \(isNeeded ? 1 : 0) WHERE id = \(id.text)")
    }

    /// Its keys must be removed first. Its sessions and invitations go with it.
    func deleteIdentity(_ id: UUID) throws { try sql.execute("DELETE FROM identities WHERE id = \(id.text)") }

    private func identities(_ condition: SQL) throws -> [Identity] {
        try sql.rows("SELECT id, identifier, traits, password, created, state FROM identities \(condition)").map {
            row in
            try Identity(
                id: row.text(0).flatMap(UUID.init).orDamaged(), identifier: row.text(1).orDamaged(),
                traits: (try? JSON(stored: Array(row.text(2).orDamaged().utf8))).orDamaged(),
                password: row.blob(3).map { try (try? PasswordHash(stored: $0)).orDamaged() },
                created: row.integer(4).orDamaged(), state: row.text(5).flatMap(Identity.State.init).orDamaged())
        }
    }
}
