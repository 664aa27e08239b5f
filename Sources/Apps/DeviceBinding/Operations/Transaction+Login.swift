import KeystoreClient
import KeystoreCryptography
import KeystoreDeviceAuthn
import KeystoreJSON

// Proving the device's key to the server.

extension Transaction {
    func stepUp(pin: () throws -> SecretBytes) throws -> Session {
        // Signing in would not help a device that has no key, so that is said first.
        _ = try enrolledKey()
        return try authenticate(.stepUp(token: token()), pin: pin)
    }

    /// All that can fail without the PIN is tried before it is asked for.
    func authenticate(_ kind: Flow.Kind, pin: () throws -> SecretBytes) throws -> Session {
        let record = try enrolledKey()
        if case .login = kind, record.verification == .none { throw DeviceBindingError.stepUpOnly }
        let unsealed = record.verification == .pin ? try unsealBlob(of: record) : nil
        return try authenticate(kind, with: record) { try unsealed?.open(with: PIN(pin())) }
    }

    func authenticate(_ kind: Flow.Kind, with record: KeyRecord, secret: () throws -> PINSecret?) throws -> Session {
        let sealingKey = try readySessionKey(for: kind)
        let first = try connection.open(kind)
        try connection.checkOrigin(of: first.action)
        if case .login = kind, first.nonce == nil { throw DeviceBindingError.firstFactorOff }
        _ = try first.requiredNonce()
        let secret = try secret()
        let reply: Reply
        do {
            reply = try connection.submit(kind, in: first) { flow in
                let nonce = try flow.requiredNonce()
                return try JSON([
                    "method": "deviceauthn", "client_key_id": record.id,
                    "signature": Bytes(sign(nonce.bytes, with: record, reason: reason("Sign in to"))),
                    "pin_proof": secret?.proof(for: record.id, nonce: nonce),
                ])
            }
        } catch DeviceBindingError.keyRefused where secret != nil {
            throw countRefusal(of: record, lockingAt: first.pinAttempts)
        }
        let session = try keepSession(in: reply, under: sealingKey, after: kind)
        if record.wrongPINs > 0 || record.isRotating {
            // These only word errors, so a disk that cannot take them fails no login.
            try? update {
                $0.key?.wrongPINs = 0
                $0.key?.isRotating = false
            }
        }
        return session
    }

    /// The server does not say why it refuses, so the wording comes from what this device remembers.
    private func countRefusal(of record: KeyRecord, lockingAt attempts: Int) -> DeviceBindingError {
        let tries = record.wrongPINs + 1
        // An error about the disk would have the user repeat the PIN until the key is locked.
        try? update { $0.key?.wrongPINs = tries }
        if record.isRotating { return .rotationUnfinished(cause: nil) }
        return tries < attempts ? .wrongPIN(tries: tries) : .probablyLocked(tries: tries)
    }
}
