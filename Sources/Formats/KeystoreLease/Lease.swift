import KeystoreCryptography
import KeystoreJSON

/// An issuer's word that a subject's keys may work for some time.
package struct Lease: Sendable {
    private static let type: String = "keystored-lease+jwt"
    /// A hundred years, which keeps all arithmetic on it far from overflow.
    private static let longest: Int = 36_525 * 86_400

    package let nonce: String
    /// `exp - iat`. They count from when the nonce was made, so the two clocks need not agree.
    package let seconds: Int
    /// All of them, the app's too.
    package let claims: JSON

    package init(verifying text: String, from issuer: PublicKey, subject: String) throws(Rejection) {
        claims = try Statement.verify(text, as: Self.type, from: issuer)
        guard claims.has("sub", subject) else { throw Rejection("it is for another subject") }
        guard let nonce = claims.text("nonce"),
            case .integer(let start) = claims["iat"], case .integer(let end) = claims["exp"]
        else { throw Rejection("it needs a nonce, and iat and exp as whole numbers") }
        guard case (let seconds, false) = end.subtractingReportingOverflow(start), (1...Self.longest).contains(seconds)
        else { throw Rejection("exp must be after iat, by at most a hundred years") }
        self.nonce = nonce
        self.seconds = seconds
    }

    package static func issue(
        to subject: String, nonce: String, at time: Int, lasting seconds: Int, policy: JSON, with key: PrivateKey
    ) throws -> String {
        let claims = JSON(["sub": subject, "nonce": nonce, "iat": time, "exp": time + seconds, "policy": policy])
        return try Statement.sign(claims, as: type, with: key)
    }
}

/// An issuer's word that a subject is removed for good.
package enum Revocation {
    private static let type: String = "keystored-revocation+jwt"

    package static func issue(to subject: String, nonce: String, at time: Int, with key: PrivateKey) throws -> String {
        try Statement.sign(JSON(["sub": subject, "nonce": nonce, "iat": time]), as: type, with: key)
    }

    package static func verify(_ text: String, from issuer: PublicKey, subject: String, nonce: String) throws(Rejection)
    {
        let claims = try Statement.verify(text, as: type, from: issuer)
        guard claims.has("sub", subject), claims.has("nonce", nonce) else {
            throw Rejection("it answers another request")
        }
    }
}
