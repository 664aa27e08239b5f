import KeystoreClient
import KeystoreCryptography
import KeystoreDeviceAuthn
import KeystoreJSON
import KeystorePOSIX

// Sealing, resealing and replacing the PIN secret.

/// A blob without its outer layer.
struct UnsealedBlob {
    let layer: InnerLayer
    let ciphertext: SecretBytes

    func open(with pin: PIN) throws(CryptographyError) -> PINSecret { try layer.open(ciphertext, with: pin) }
}

/// All that one seal needs but the secret. The server sends that only once, so the slow work is done beforehand.
struct PreparedSeal {
    let alias: KeyAlias
    let layer: InnerLayer
    let key: SecretBytes
}

extension Transaction {
    func changePIN(offline: Bool, old: () throws -> SecretBytes, new: () throws -> NewPIN) throws -> KeyRecord {
        let record = try keyWithPIN()
        let secret = try unsealBlob(of: record).open(with: PIN(old()))
        let pin = try new()
        if !offline { try prove(secret, of: record) }
        // The sealing key is new as well: two blobs of one secret would let pairs of guesses be tested on each other.
        return try commit(secret, to: state.key ?? record, by: prepareSeal(pin, allowsSoftware: record.allowsSoftware))
    }

    func rotate(newPIN: () throws -> NewPIN) throws -> KeyRecord {
        let record = try keyWithPIN()
        let token = try token()
        let pin = try newPIN()
        let flow = try connection.open(.settings(token: token))
        guard flow.lists(record.id) else { throw DeviceBindingError.notEnrolled }
        return try rotate(record, to: pin, in: flow, token: token)
    }

    func rotate(_ record: KeyRecord, to pin: NewPIN, in flow: Flow, token: SecretBytes) throws -> KeyRecord {
        let seal = try prepareSeal(pin, allowsSoftware: record.allowsSoftware)
        let transportKey = try PrivateKey(generatingOn: .x25519)
        var record = record
        var isSent = false
        let secret: PINSecret
        do {
            let reply = try connection.submit(.settings(token: token), in: flow) { flow in
                let message = try flow.requiredNonce().rotationMessage(transportKey: transportKey.publicKey)
                let request = try JSON([
                    "client_key_id": record.id, "transport_public_key": Bytes(transportKey.publicKey.point),
                    "signature": Bytes(sign(message, with: record, reason: reason("Set a new PIN for"))),
                ])
                try update { $0.key?.isRotating = true }
                isSent = true
                return JSON(["method": "deviceauthn", "rotate_secret": request])
            }
            secret = try self.secret(in: reply, for: record.id, transportKey: transportKey)
        } catch let error as DeviceBindingError where isSent {
            if error.leavesOutcomeOpen { throw DeviceBindingError.rotationUnfinished(cause: error) }
            try update { $0.key?.isRotating = record.isRotating }
            throw error
        }
        record.wrongPINs = 0
        record.isRotating = false
        return try commit(secret, to: record, by: seal)
    }

    func unsealBlob(of record: KeyRecord) throws -> UnsealedBlob {
        guard let unsealed = try unsealedBlobIfAny(of: record) else { throw DeviceBindingError.keyLost }
        return unsealed
    }

    func unsealedBlobIfAny(of record: KeyRecord) throws -> UnsealedBlob? {
        guard let blob = record.pin, !blob.sealed.isEmpty else { return nil }
        let context = PINBlob.context(of: blob.layer, for: record.id)
        return try unlessLost {
            try UnsealedBlob(
                layer: blob.layer, ciphertext: keystore.unseal(blob.sealed, with: blob.alias.text, context: context))
        }
    }

    func prepareSeal(_ pin: NewPIN, allowsSoftware: Bool) throws -> PreparedSeal {
        let (layer, key) = try InnerLayer.fresh(for: pin.pin)
        return try PreparedSeal(alias: makeKey(.pin, level: allowsSoftware ? nil : .tpm).alias, layer: layer, key: key)
    }

    func secret(in reply: Reply, for key: KeyID, transportKey: PrivateKey) throws(DeviceBindingError) -> PINSecret {
        guard
            let data = reply.body.list("continue_with").first(where: { $0.text("action") == PINSecret.action })?[
                "data"],
            let sealed = try? SealedPINSecret(json: data, .ignoreUnknown),
            let secret = try? PINSecret(opening: sealed, with: transportKey, for: key)
        else { throw connection.badReply("it holds no PIN secret for this device") }
        return secret
    }

    /// Makes `record`, with this secret, the account's key.
    func commit(_ secret: PINSecret, to record: KeyRecord, by seal: PreparedSeal) throws -> KeyRecord {
        // The server sends a secret only once.
        let sealed = try Cancellation.ignoring {
            try keystore.seal(
                seal.layer.close(secret, with: seal.key), with: seal.alias.text,
                context: PINBlob.context(of: seal.layer, for: record.id))
        }
        var record = record
        record.pin = PINBlob(alias: seal.alias, layer: seal.layer, sealed: sealed)
        return try commit(record)
    }

    private func keyWithPIN() throws -> KeyRecord {
        let record = try enrolledKey()
        guard record.verification == .pin else { throw DeviceBindingError.noPIN }
        return record
    }

    /// A step-up keeps the session, and works with `first_factor` off. Without a session it takes a login.
    private func prove(_ secret: PINSecret, of record: KeyRecord) throws {
        do {
            _ = try authenticate(.stepUp(token: token()), with: record) { secret }
        } catch DeviceBindingError.notSignedIn {
            _ = try authenticate(.login, with: record) { secret }
        }
    }
}
