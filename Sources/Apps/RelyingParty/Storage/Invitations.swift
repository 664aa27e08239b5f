import CommandKit
import Cryptography
import Database
import DeviceAuthn
import JSON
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
        let code: WrittenCode = try WrittenCode(randomSymbols: 20)
        let invitation: Invitation = Invitation(code: code.text, expires: now + Invitation.seconds)
        try sql.execute(
            """
            INSERT INTO invitations VALUES (\(HashFunction.sha256.hash(code.symbols)), \(identity.text),
                \(session?.text), \(invitation.expires))
            """)
        return invitation
    }

    /// Uses a code up, and returns the keys on which the inviting session rests. Nil if the code is not good.
    ///
    /// The invited session rests on them too. Otherwise a stolen key's `aal2` would outlive the key's removal, passed
    /// from session to session.
    func redeemInvitation(_ typed: SecretBytes, for identity: UUID) throws -> [KeyID]? {
        let hash: [UInt8] = try HashFunction.sha256.hash(WrittenCode(reading: typed).symbols)
        let used: [Row] = try sql.rows(
            """
            DELETE FROM invitations WHERE code = \(hash) AND identity = \(identity.text) AND expires > \(now)
                RETURNING session
            """)
        return try used.first.map { invitation in
            try sql.rows("SELECT DISTINCT key FROM proofs WHERE session = \(invitation.text(0)) AND key <> ''")
                .map { try $0.text(0).flatMap(KeyID.init).orDamaged() }
        }
    }
}
