import KeystoreCBOR

/// The answers of CTAP 2.0 that are not errors. Each map's keys are in the canonical order.
enum CTAPReply {
    /// What a client is told that it may send: a message's bytes, and a list's ids.
    struct Capacity: Sendable {
        static let socket: Capacity = Capacity(bytes: HIDMessage.maxSize, ids: 64)
        /// uhid makes no writer wait, and drops reports while 31 events are unread. These fit in 30.
        static let device: Capacity = Capacity(bytes: HIDMessage.firstRoom + 29 * HIDMessage.laterRoom, ids: 16)

        let bytes: Int
        let ids: Int
    }

    case info(Capacity)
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
        case .info(let capacity):
            [
                1: .array([CBOR("FIDO_2_0")]),
                3: .bytes([UInt8](repeating: 0, count: 16)),
                4: CBOR(["rk": .boolean(true), "up": .boolean(true), "uv": .boolean(true)]),
                5: .integer(capacity.bytes),
                // There is no PIN, but python-fido2 fails without a PIN protocol.
                6: .array([.integer(1)]),
                7: .integer(capacity.ids),
                // The length of our ids. Clients leave longer ones out.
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
