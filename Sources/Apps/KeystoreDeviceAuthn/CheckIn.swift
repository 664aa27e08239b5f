import KeystoreJSON

/// A device's request for a lease. It needs no session.
package struct CheckIn: Sendable {
    package static let route: String = "/device/check-in"
    /// Answers `{issuer}`, the SubjectPublicKeyInfo of the key that signs leases.
    package static let issuerRoute: String = "/device/lease-issuer"
    private static let nonceLengths: ClosedRange<Int> = 1...256

    package let key: KeyID
    /// As `BeginLease` gave it.
    package let nonce: String
    /// Without one, the request only asks whether the key was removed.
    package var signature: [UInt8]?

    package init(key: KeyID, nonce: String) {
        self.key = key
        self.nonce = nonce
    }

    /// What the device key signs. It is longer than what a login or a rotation signs, and so passes for neither.
    package var message: [UInt8] { Array("keystored/check-in/v1".utf8) + key.ascii + Array(nonce.utf8) }
}

extension CheckIn: JSONObject, JSONEncodable {
    package init(from fields: inout Fields) throws(JSONError) {
        key = try fields.required("client_key_id")
        nonce = try fields.required("nonce")
        signature = try fields.optional("signature", as: Bytes.self)?.array
        guard Self.nonceLengths.contains(nonce.utf8.count), nonce.utf8.allSatisfy({ $0 > 0x20 && $0 < 0x7F }) else {
            throw .field(path: "nonce", problem: "must be 1 to \(Self.nonceLengths.upperBound) ASCII characters")
        }
    }

    package var json: JSON { JSON(["client_key_id": key, "nonce": nonce, "signature": signature.map(Bytes.init)]) }
}

/// How a vault may be unlocked offline. A lease carries it as its claim `policy`.
package struct OfflinePolicy: Sendable, Equatable {
    package static let pinAttemptRange: ClosedRange<Int> = 1...10

    /// The administrator's own number for it.
    package var version: Int = 1
    /// `password` is always among them.
    package var factors: [String] = ["password", "pin", "fingerprint"]
    package var pinAttempts: Int = 3
    package var idleSeconds: Int = 300
    /// No lease reaches further than this past the key's last login.
    package var signInSeconds: Int = 30 * 86_400

    package init() {}
}

extension OfflinePolicy: JSONObject, JSONEncodable {
    package init(from fields: inout Fields) throws(JSONError) {
        version = try fields.required("version")
        factors = try fields.required("factors")
        pinAttempts = try fields.required("pin_attempts")
        idleSeconds = try fields.required("idle_timeout")
        signInSeconds = try fields.required("max_sign_in_age")
        guard Self.pinAttemptRange.contains(pinAttempts), (1...1 << 31).contains(idleSeconds) else {
            throw .expected("a policy with pin_attempts from 1 to 10 and a positive idle_timeout")
        }
    }

    package var json: JSON {
        JSON([
            "version": version, "factors": factors, "pin_attempts": pinAttempts, "idle_timeout": idleSeconds,
            "max_sign_in_age": signInSeconds,
        ])
    }
}
