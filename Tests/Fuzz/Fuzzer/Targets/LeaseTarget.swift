import KeystoreCryptography
import KeystoreDeviceAuthn
import KeystoreJSON
import KeystoreLease
import KeystoreText

/// Leases, revocations, check-ins and JWKs. An input with a line break is a header and claims, which the issuer then signs.
struct LeaseTarget: FuzzTarget {
    private let issuer: PrivateKey
    private let genuine: String

    init() throws {
        issuer = try fixedKey(1)
        genuine = try Lease.issue(to: "s", nonce: "n", at: 0, lasting: 60, policy: OfflinePolicy().json, with: issuer)
    }

    func seeds() -> [[UInt8]] { [genuine.ascii] }

    func run(_ input: [UInt8]) throws {
        guard let end = input.firstIndex(of: UInt8(ascii: "\n")) else { return try readUnsigned(input) }
        let signed = "\(encode(Array(input[..<end]))).\(encode(Array(input[(end + 1)...])))"
        let (r, s) = try ECDSASignature.numbers(of: issuer.sign(message: signed.ascii), size: 32)
        let text = "\(signed).\(encode(r + s))"
        let revokes = (try? Revocation.verify(text, from: issuer.publicKey, subject: "s", nonce: "n")) != nil
        guard let lease = try? Lease(verifying: text, from: issuer.publicKey, subject: "s") else { return }
        expect(!revokes, "no statement is both a lease and a revocation")
        expect((1...36_525 * 86_400).contains(lease.seconds), "a lease lasts from a second to a hundred years")
        expect(lease.claims["sub"]?.text == #""s""#, "a lease is for its subject")
        try roundTrip(OfflinePolicy.self, lease.claims["policy"] ?? .null, .ignoreUnknown)
    }

    private func readUnsigned(_ input: [UInt8]) throws {
        if (try? Lease(verifying: input.string, from: issuer.publicKey, subject: "s")) != nil {
            // Signatures are random, so each run has another. All have 86 characters.
            expect(input.dropLast(86) == genuine.ascii.dropLast(86), "a changed lease is refused")
        }
        if let nonce = Nonce(nodeValue: Base64.string(input)) {
            expect(Nonce(nodeValue: nonce.nodeValue)?.bytes == nonce.bytes, "a nonce reads what it wrote")
        }
        guard let json = try? JSON(parsing: input.secret, maxValues: 1024) else { return }
        if let key = try? WebKey(json: json, .ignoreUnknown) {
            expect(key.publicHalf["d"] == nil && key.publicHalf["x"]?.text == json["x"]?.text, "a JWK has one spelling")
        }
        try roundTrip(CheckIn.self, json, .ignoreUnknown)
        try roundTrip(OfflinePolicy.self, json, .ignoreUnknown)
    }

    private func encode(_ bytes: [UInt8]) -> String {
        Base64.string(bytes).replacing("+", with: "-").replacing("/", with: "_").replacing("=", with: "")
    }
}
