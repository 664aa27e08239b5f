import KeystoreCBOR
import KeystoreCryptography
import KeystoreTPMStructures
import KeystoreX509

/// WebAuthn's authenticator data, which App Attest uses too.
package struct AuthenticatorData: Sendable {
    /// What it says of the user. The raw values are its flags.
    package enum User: UInt8, Sendable {
        case unseen = 0
        case present = 0x01
        case presentAndVerified = 0x05
    }

    struct Credential: Sendable {
        let aaguid: [UInt8]
        let id: [UInt8]
        let key: PublicHalf?
    }

    static let hasCredential: UInt8 = 0x40
    static let hasExtensions: UInt8 = 0x80

    let encoded: [UInt8]
    let relyingPartyHash: [UInt8]
    let counter: UInt32
    private(set) var credential: Credential?
    private(set) var extensions: CBOR?

    /// The flags do not say what follows: Apple's assertions claim a credential and have none.
    init(decoding bytes: [UInt8], withCredential: Bool) throws {
        var reader = TPMReader(bytes)
        encoded = bytes
        relyingPartyHash = try reader.bytes(32)
        _ = try reader.number(UInt8.self)
        counter = try reader.number()
        var rest = bytes[37...]
        if withCredential {
            let aaguid = try reader.bytes(16)
            let id = try reader.sized()
            rest = rest.dropFirst(18 + id.count)
            credential = Credential(aaguid: aaguid, id: id, key: Self.key(try CBOR(takingFrom: &rest)))
        }
        guard !rest.isEmpty else { return }
        extensions = try CBOR(decoding: Array(rest))
        guard case .map = extensions else { throw CBOR.Malformed() }
    }

    /// For an authenticator that is of no registered model and has no counter. `key` is a new credential's.
    package static func encode(
        relyingParty: String, user: User, key: PublicHalf? = nil, extensions: CBOR? = nil
    ) throws -> [UInt8] {
        let flags = user.rawValue | (key == nil ? 0 : hasCredential) | (extensions == nil ? 0 : hasExtensions)
        let counter = [UInt8](repeating: 0, count: 4)
        let model = [UInt8](repeating: 0, count: 16)
        let credential = try key.map { try model + sha256($0.der).sized + cose($0).encoded } ?? []
        return try sha256(relyingParty.utf8) + [flags] + counter + credential + (extensions?.encoded ?? [])
    }

    private static func cose(_ key: PublicHalf) throws(CryptographyError) -> CBOR {
        guard let size = key.kind?.size else { throw CryptographyError.invalidKey }
        let isP256 = key.kind == .p256
        let cose: [(Int, CBOR)] =
            switch key.numbers {
            case .rsa(let modulus, let exponent):
                [(1, .integer(3)), (3, .integer(-257)), (-1, .bytes(modulus)), (-2, .bytes(exponent))]
            case .ec(_, let point):
                [
                    (1, .integer(2)), (3, .integer(isP256 ? -7 : -35)), (-1, .integer(isP256 ? 1 : 2)),
                    (-2, .bytes(Array(point[1...size]))), (-3, .bytes(point.suffix(size))),
                ]
            case .edwards: throw CryptographyError.invalidKey
            }
        return .map(cose.map { CBOR.Pair(key: .integer($0), value: $1) })
    }

    /// Reads a COSE key.
    private static func key(_ cose: CBOR) -> PublicHalf? {
        func bytes(_ label: Int) -> [UInt8]? { cose[.integer(label)]?.bytes }
        if cose[.integer(1)] == .integer(3), let modulus = bytes(-1), let exponent = bytes(-2) {
            return PublicHalf(
                .rsa(modulus: Array(modulus.drop { $0 == 0 }), exponent: Array(exponent.drop { $0 == 0 })))
        }
        guard cose[.integer(1)] == .integer(2), case .integer(let curve) = cose[.integer(-1)],
            let bits = [1: 256, 2: 384, 3: 521][curve],
            let x = bytes(-2), let y = bytes(-3)
        else { return nil }
        return PublicHalf(.ec(bits: bits, point: [4] + x + y))
    }
}

/// WebAuthn's attestation object.
struct AttestationObject: Sendable {
    let statement: CBOR
    let chain: [Certificate]
    let data: AuthenticatorData
    let credential: AuthenticatorData.Credential

    init(decoding bytes: [UInt8], format: String) throws(Refusal) {
        try EvidenceLimits.check(size: bytes.count)
        let object = try reading("the CBOR attestation object") { try CBOR(decoding: bytes) }
        try require(object["fmt"] == CBOR(format), .malformed, "the attestation's format is not \"\(format)\"")
        statement = try reading("attStmt") { object["attStmt"] }
        guard case .array(let certificates) = statement["x5c"] else {
            throw Refusal(.malformed, "x5c is missing or malformed")
        }
        chain = try Certificate.chain(certificates.map { $0.bytes ?? [] })
        let data = try reading("authData") {
            try object["authData"]?.bytes.map { try AuthenticatorData(decoding: $0, withCredential: true) }
        }
        self.data = data
        credential = try reading("the credential") { data.credential }
    }
}
