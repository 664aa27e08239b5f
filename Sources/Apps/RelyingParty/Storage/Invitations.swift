import KeystoreCryptography
import KeystoreDatabase
import KeystoreDeviceAuthn
import KeystoreJSON
import KeystoreText
import SecretMemory

/// A one-time code that raises a session of its identity to `aal2`. With 100 bits, it needs no throttle.
package struct Invitation: JSONEncodable {
    fileprivate static let seconds: Int = 600

    package let code: SecretBytes
    package let expires: Int

    package var json: JSON { JSON(["code": JSON.string(.secret(code)), "expires_at": Timestamp.format(expires)]) }
}

extension Tables {
    /// One that a session asked for ends with that session.
    func invite(_ identity: UUID, from session: UUID?) throws -> Invitation {
        let code = try WrittenCode(randomSymbols: 20)
        let invitation = Invitation(code: code.text, expires: now + Invitation.seconds)
        try sql.execute(
            """
            INSERT INTO invitations VALUES (\(HashFunction.sha256.hash(code.symbols)), \(identity.text),
                \(session?.text), \(invitation.expires))
            """)
        return invitation
    }

    /// Ends the unused ones, and the sessions that the used ones raised.
    func revokeInvitations(of identity: UUID) throws {
        try sql.execute("DELETE FROM invitations WHERE identity = \(identity.text)")
        try sql.execute(
            """
            DELETE FROM sessions WHERE identity = \(identity.text) AND EXISTS (
                SELECT 1 FROM proofs WHERE proofs.session = sessions.id AND proofs.method = \(Method.invitation.rawValue))
            """)
    }

    /// Uses a code up, and returns the keys on which the inviting session rests. Nil if the code is not good.
    ///
    /// The invited session rests on them too, and lasts no longer than the inviting one. Otherwise `aal2` could be
    /// passed from session to session for ever, with no key and past a key's removal.
    func redeemInvitation(_ typed: SecretBytes, in session: Session) throws -> [KeyID]? {
        let hash = try HashFunction.sha256.hash(WrittenCode(reading: typed).symbols)
        let used = try sql.rows(
            """
            DELETE FROM invitations WHERE code = \(hash) AND identity = \(session.identity.id.text)
                AND expires > \(now) AND expires <= \(latest + Invitation.seconds) RETURNING session
            """)
        guard let invitation = used.first else { return nil }
        guard let inviter = invitation.text(0) else { return [] }
        guard let end = try sql.rows("SELECT expires FROM sessions WHERE id = \(inviter)").first?.integer(0), end > now
        else { return nil }
        try sql.execute("UPDATE sessions SET expires = \(min(end, session.expires)) WHERE id = \(session.id.text)")
        return try sql.rows("SELECT DISTINCT key FROM proofs WHERE session = \(inviter) AND key <> ''")
            .map { try $0.text(0).flatMap(KeyID.init).orDamaged() }
    }
}
