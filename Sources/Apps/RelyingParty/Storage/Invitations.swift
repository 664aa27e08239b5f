import CommandKit
import Cryptography
import Database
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

    /// Returns whether the code was good. It is no longer.
    func redeemInvitation(_ typed: SecretBytes, for identity: UUID) throws -> Bool {
        let hash: [UInt8] = try HashFunction.sha256.hash(WrittenCode(reading: typed).symbols)
        return try sql.execute(
            "DELETE FROM invitations WHERE code = \(hash) AND identity = \(identity.text) AND expires > \(now)") == 1
    }
}
