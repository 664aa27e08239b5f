import KeystoreCryptography
import KeystoreDeviceAuthn
import KeystoreJSON
import KeystoreLease
import KeystorePOSIX
import KeystoreText

/// What the pinned issuer said to one check-in.
enum CheckInAnswer {
    case lease(String)
    case revocation
}

// A vault's requests to its account's server.
extension Account {
    func sessionAtSecondLevel() throws -> Session {
        let session = try session()
        guard session.assuranceLevel == "aal2" else { throw DeviceBindingError.secondFactorRequired }
        return session
    }

    func leaseIssuer() throws -> PublicKey {
        let der: Bytes = try send("GET", CheckIn.issuerRoute).decoded("issuer")
        guard let issuer = try? PublicKey(der: der.array) else {
            throw VaultError.untrustedAnswer(reason: "its issuer is no P-256 key")
        }
        return issuer
    }

    func checkIn(_ source: Header.Source, nonce: String) throws -> CheckInAnswer {
        var request = CheckIn(key: source.key, nonce: nonce)
        request.signature = try sign(request.message, reason: "Renew the vault's lease")
        let reply = try send("POST", CheckIn.route, request.json)
        if try reply.revokes(source, nonce: nonce) { return .revocation }
        let text: String = try reply.decoded("lease")
        do {
            let lease = try Lease(verifying: text, from: source.issuer, subject: source.key.text)
            guard lease.nonce.isIdentical(to: nonce) else { throw Rejection("it answers another request") }
            _ = try OfflinePolicy(json: lease.claims["policy"] ?? .null, .ignoreUnknown)
        } catch {
            throw VaultError.untrustedAnswer(reason: "\(error)")
        }
        return .lease(text)
    }
}

extension ServerAddress {
    func hasRevoked(_ source: Header.Source, seconds: Int?) throws -> Bool {
        let request = CheckIn(key: source.key, nonce: try Random.bytes(16).hex)
        return try post(request.json, to: CheckIn.route, seconds: seconds).revokes(source, nonce: request.nonce)
    }
}

extension Reply {
    fileprivate func revokes(_ source: Header.Source, nonce: String) throws -> Bool {
        guard body["revocation"] != nil else { return false }
        let text: String = try decoded("revocation")
        do {
            try Revocation.verify(text, from: source.issuer, subject: source.key.text, nonce: nonce)
        } catch {
            throw VaultError.untrustedAnswer(reason: error.description)
        }
        return true
    }
}

extension Session {
    var usedPassword: Bool { proofs.contains { $0.text("method") == "password" } }

    /// When the account's password was last given, or an administrator's invitation in its place, by the server's clock.
    var signInTime: Int? {
        let proof = proofs.last {
            $0.text("method") == "password" || ($0.text("method") == "lookup_secret" && $0.text("aal") == "aal1")
        }
        return proof?.text("completed_at").flatMap(Timestamp.parse)
    }

    private var proofs: [JSON] { json.list("authentication_methods") }
}
