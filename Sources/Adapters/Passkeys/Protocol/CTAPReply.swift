import CBOR

/// The answers of CTAP 2.0 that are not errors. Each map's keys are in the canonical order.
enum CTAPReply {
    case info
    /// A `packed` self-attestation, which says nothing of the machine.
    case registered(data: [UInt8], signature: [UInt8])
    case assertion(credential: [UInt8], data: [UInt8], signature: [UInt8], user: [UInt8]?)

    static let es256: Int = -7
    static let credentialType: String = "public-key"

    var encoded: [UInt8] {
        let pairs = members.compactMap { number, value in value.map { CBOR.Pair(key: .integer(number), value: $0) } }
        return [0] + CBOR.map(pairs).encoded
    }

    private var members: KeyValuePairs<Int, CBOR?> {
        switch self {
        case .info:
            [
                1: .array([CBOR("FIDO_2_0")]),
                3: .bytes([UInt8](repeating: 0, count: 16)),
                4: CBOR(["rk": .boolean(true), "up": .boolean(true), "uv": .boolean(true)]),
                5: .integer(HIDMessage.maxSize),
                // There is no PIN, but python-fido2 fails without a PIN protocol.
                6: .array([.integer(1)]),
                // How many ids a list may hold, and how long one of ours is.
                7: .integer(64),
                8: .integer(32),
                10: .array([CBOR(["alg": .integer(Self.es256), "type": CBOR(Self.credentialType)])]),
            ]
        case .registered(let data, let signature):
            [1: CBOR("packed"), 2: .bytes(data), 3: CBOR(["alg": .integer(Self.es256), "sig": .bytes(signature)])]
        case .assertion(let credential, let data, let signature, let user):
            [
                1: CBOR(["id": .bytes(credential), "type": CBOR(Self.credentialType)]),
                2: .bytes(data),
                3: .bytes(signature),
                4: user.map { CBOR(["id": .bytes($0)]) },
            ]
        }
    }
}
