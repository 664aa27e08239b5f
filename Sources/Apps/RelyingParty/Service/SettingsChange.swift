import KeystoreCryptography
import KeystoreDeviceAuthn
import KeystoreJSON
import KeystoreText

/// What a settings body asks for.
enum SettingsChange: JSONObject {
    case register(Registration)
    case remove(KeyID)
    case rotate(Rotation)

    /// `add` and `delete` are the former names.
    init(from fields: inout Fields) throws(JSONError) {
        let changes = try [
            fields.optional("deviceauthn_register").map(Self.register), fields.optional("add").map(Self.register),
            fields.optional("deviceauthn_remove").map(Self.remove),
            fields.optional("delete", as: Deletion.self).map { .remove($0.key) },
            fields.optional("rotate_secret").map(Self.rotate),
        ]
        guard changes.count(where: { $0 != nil }) == 1, let change = changes.compactMap(\.self).first
        else { throw .expected("exactly one of deviceauthn_register, deviceauthn_remove and rotate_secret") }
        self = change
    }

    private struct Deletion: JSONObject {
        let key: KeyID

        init(from fields: inout Fields) throws(JSONError) { key = try fields.required("client_key_id") }
    }
}

struct Registration: JSONObject {
    enum Evidence {
        case android([[UInt8]])
        case ios([UInt8])
        case tpm([UInt8])
    }

    let name: String
    let evidence: Evidence
    let verification: UserVerification
    /// Exactly for a PIN key.
    let transportKey: PublicKey?

    init(from fields: inout Fields) throws(JSONError) {
        name = try fields.required("device_name", as: String.self).withoutSurroundingBlanks
        guard name.isName(ofAtMost: Limits.deviceNameBytes) else {
            throw .field(path: "device_name", problem: "must be one line of 1 to \(Limits.deviceNameBytes) bytes")
        }
        guard try fields.optional("version") ?? 1 == 1 else { throw .field(path: "version", problem: "must be 1") }
        let given: [Evidence?] = try [
            fields.optional("certificate_chain_android", as: [Bytes].self).map { .android($0.map(\.array)) },
            fields.optional("attestation_ios", as: Bytes.self).map { .ios($0.array) },
            fields.optional("attestation_tpm", as: Bytes.self).map { .tpm($0.array) },
        ]
        guard given.count(where: { $0 != nil }) == 1, let evidence = given.compactMap(\.self).first else {
            throw .field(
                path: "", problem: "needs exactly one of certificate_chain_android, attestation_ios and attestation_tpm"
            )
        }
        self.evidence = evidence
        let hasPIN = try fields.optional("pin_protected") ?? false
        verification = try fields.optional("user_verification") ?? (hasPIN ? .pin : .none)
        guard hasPIN == (verification == .pin) else {
            throw .field(path: "pin_protected", problem: "must be true exactly when user_verification is pin")
        }
        transportKey = try fields.optional("transport_public_key", as: TransportKey.self)?.key
        guard hasPIN == (transportKey != nil) else {
            throw .field(path: "transport_public_key", problem: "must be given exactly for a key with a PIN")
        }
    }
}

struct Rotation: JSONObject {
    let key: KeyID
    let transportKey: PublicKey
    let signature: [UInt8]

    init(from fields: inout Fields) throws(JSONError) {
        key = try fields.required("client_key_id")
        transportKey = try fields.required("transport_public_key", as: TransportKey.self).key
        signature = try fields.required("signature", as: Bytes.self).array
    }
}

private struct TransportKey: JSONDecodable {
    let key: PublicKey

    init(json: JSON, _ strictness: Strictness) throws(JSONError) {
        let point = try Bytes(json: json, strictness).array
        guard let key = try? PublicKey(curve: .x25519, point: point) else {
            throw .expected("the 32 bytes of an X25519 key")
        }
        self.key = key
    }
}
