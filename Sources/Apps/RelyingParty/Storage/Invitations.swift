import KeystoreCryptography
import KeystoreDatabase
import KeystoreDeviceAuthn
import KeystoreJSON
import KeystoreText
import SecretMemory

/// A one-time code that raises a session of its identity to `aal2`. An administrator's can also open a session for an
/// identity without a password. With 100 bits, it needs no throttle.
package struct Invitation: JSONEncodable {
    static let usualSeconds: Int = 600
    static let longestSeconds: Int = 7 * 86_400

    package let code: SecretBytes
    package let expires: Int

    package var json: JSON { JSON(["code": JSON.string(.secret(code)), "expires_at": Timestamp.format(expires)]) }
}

extension Tables {
    /// One that a session asked for ends with that session.
    func invite(_ identity: UUID, from session: UUID?, lasting seconds: Int = Invitation.usualSeconds) throws
        -> Invitation
    {
        let code = try WrittenCode(randomSymbols: 20)
        let invitation = Invitation(code: code.text, expires: now + seconds)
        try sql.execute(
            """
            INSERT INTO invitations VALUES (\(HashFunction.sha256.hash(code.symbols)), \(identity.text),
                \(session?.text), \(invitation.expires), \(seconds))
            """)
        return invitation
    }

    /// Ends the unused ones, and the sessions that the used ones opened or raised.
    func revokeInvitations(of identity: UUID) throws {
        try sql.execute("DELETE FROM invitations WHERE identity = \(identity.text)")
        try sql.execute(
            """
            DELETE FROM sessions WHERE identity = \(identity.text) AND EXISTS (
                SELECT 1 FROM proofs WHERE proofs.session = sessions.id
                    AND proofs.method IN (\(Factor.invitation.rawValue), \(Factor.openingInvitation.rawValue)))
            """)
    }

    /// Uses a code up, and returns the keys on which the inviting session rests. Nil if the code is not good.
    ///
    /// The invited session rests on them too, and lasts no longer than the inviting one. Otherwise `aal2` could be
    /// passed from session to session for ever, with no key and past a key's removal.
    func redeemInvitation(_ typed: SecretBytes, in session: Session) throws -> [KeyID]? {
        guard let invitation = try spendInvitation(typed, of: session.identity.id) else { return nil }
        guard let inviter = invitation.text(0) else { return [] }
        guard let end = try sql.rows("SELECT expires FROM sessions WHERE id = \(inviter)").first?.integer(0), end > now
        else { return nil }
        try sql.execute("UPDATE sessions SET expires = \(min(end, session.expires)) WHERE id = \(session.id.text)")
        return try sql.rows("SELECT DISTINCT key FROM proofs WHERE session = \(inviter) AND key <> ''")
            .map { try $0.text(0).flatMap(KeyID.init).orDamaged() }
    }

    /// Uses a code up, if an administrator made it. With a user's own, a session by PIN could get to set a new PIN.
    func redeemOpeningInvitation(_ typed: SecretBytes, of identity: UUID) throws -> Bool {
        try spendInvitation(typed, of: identity, " AND session IS NULL") != nil
    }

    /// The row has the inviting session.
    private func spendInvitation(_ typed: SecretBytes, of identity: UUID, _ condition: SQL = "") throws -> Row? {
        try sql.rows(
            """
            DELETE FROM invitations WHERE code = \(HashFunction.sha256.hash(WrittenCode(reading: typed).symbols))
                AND identity = \(identity.text) AND expires > \(now) AND expires - lasts <= \(latest)\(condition)
                RETURNING session
            """
        ).first
    }
}
