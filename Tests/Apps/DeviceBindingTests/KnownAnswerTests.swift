import CKeystoreArgon2
import KeystoreCryptography
import KeystoreDeviceAuthn
import KeystoreJSON
import KeystorePOSIX
import KeystoreText
import SecretMemory
import TestSupport
import Testing

@testable import DeviceBinding

/// A file of answers that other implementations gave.
struct Vectors {
    let json: JSON

    init(json: JSON) { self.json = json }

    init(_ file: [UInt8]) throws {
        json = try JSON(parsing: SecretBytes(copying: file), maxValues: 1000)
    }

    func text(_ name: String) throws -> String { try #require(json.text(name)) }
    func bytes(_ name: String) throws -> [UInt8] { try [UInt8](hex: text(name)) }
    func secret(_ name: String) throws -> SecretBytes { try SecretBytes(copying: bytes(name)) }
    func number(_ name: String) throws -> UInt32 { try UInt32(Int(json: json[name] ?? .null, .ignoreUnknown)) }
}

struct KnownAnswerTests {
    let vectors: Vectors
    let nonce: Nonce
    let key: KeyID
    let transportKey: PrivateKey

    init() throws {
        let vectors = try Vectors(TestFiles.read("deviceauthn-vectors.json"))
        self.vectors = vectors
        nonce = try #require(Nonce(nodeValue: vectors.text("nonce_node_value")))
        key = try KeyID(publicKey: vectors.bytes("device_public_key"))
        transportKey = try PrivateKey(x25519: vectors.secret("transport_private_key"))
    }

    @Test func readsAndWritesTheNonceNode() throws {
        #expect(try nonce.bytes == vectors.bytes("nonce"))
        #expect(try nonce.nodeValue == vectors.text("nonce_node_value"))
    }

    @Test func derivesTheKeyIDAndTheChallenges() throws {
        #expect(try key.text == vectors.text("client_key_id"))
        #expect(try transportKey.publicKey.point == vectors.bytes("transport_public_key"))
        #expect(try nonce.attestationChallenge(transportKey: nil) == vectors.bytes("nonce"))
        let challenge = try nonce.attestationChallenge(transportKey: transportKey.publicKey)
        #expect(try challenge == vectors.bytes("pin_attestation_challenge"))
    }

    @Test func opensTheSecretOnlyForItsKeyAndProvesIt() throws {
        let sealed = try SealedPINSecret(enc: vectors.bytes("hpke_enc"), ciphertext: vectors.bytes("hpke_ciphertext"))
        let secret = try PINSecret(opening: sealed, with: transportKey, for: key)
        #expect(try secret.bytes == vectors.secret("pin_secret"))
        #expect(try secret.proof(for: key, nonce: nonce) == vectors.secret("pin_proof"))
        #expect(throws: CryptographyError.notAuthentic) {
            try PINSecret(opening: sealed, with: transportKey, for: KeyID(publicKey: [1]))
        }
    }

    @Test func signsTheMessagesThatTheSignaturesCover() throws {
        let device = try PublicKey(der: vectors.bytes("device_public_key"))
        func covers(_ name: String, _ message: [UInt8]) throws -> Bool {
            try device.isValid(signature: vectors.bytes(name), forDigest: HashFunction.sha256.hash(message))
        }
        #expect(try covers("login_signature", nonce.bytes))
        #expect(try covers("rotation_signature", nonce.rotationMessage(transportKey: transportKey.publicKey)))
        #expect(try !covers("rotation_signature", nonce.bytes))
    }

    @Test func theInnerLayerOpensToOtherBytesForAWrongPIN() throws {
        let inner = try Vectors(json: #require(vectors.json["inner_layer"]))
        let costs = try Argon2id(
            memoryKiB: inner.number("memory_kib"), passes: inner.number("passes"), lanes: inner.number("lanes"))
        #expect(costs == InnerLayer.tiers.first)
        let layer = try InnerLayer(salt: inner.bytes("salt"), iv: inner.bytes("iv"), costs: costs)
        let right = try PIN(SecretBytes(copying: inner.text("pin_text").utf8))
        let wrong = try PIN(SecretBytes(copying: inner.text("wrong_pin_text").utf8))
        let (secret, ciphertext) = try (PINSecret(bytes: vectors.secret("pin_secret")), inner.secret("ciphertext"))
        #expect(try layer.key(from: right) == inner.secret("pin_key"))
        #expect(try layer.close(secret, with: inner.secret("pin_key")) == ciphertext)
        #expect(try layer.open(ciphertext, with: right).bytes == secret.bytes)
        #expect(try layer.open(ciphertext, with: wrong).bytes == inner.secret("wrong_pin_yields"))
    }

    @Test(.needsSamples) func argon2idGivesTheReferenceAnswers() throws {
        let cases = try Vectors(PublicData.read("vectors/rfc9106-argon2id.json")).json
            .list("reference_implementation_vectors_from_src/test.c").map(Vectors.init(json:))
        #expect(cases.count == 8)
        for each in cases {
            let costs = try Argon2id(
                memoryKiB: each.number("memory_kib"), passes: each.number("iterations"), lanes: each.number("lanes"))
            #expect(try costs.derive(from: each.secret("password"), salt: each.bytes("salt")) == each.secret("tag"))
        }
    }

    /// This vector has a secret and associated data, which `Argon2id` does not offer, so it goes to the library itself.
    @Test(.needsSamples) func theArgon2LibraryGivesTheAnswerOfRFC9106() throws {
        let rfc = try Vectors(PublicData.read("vectors/rfc9106-argon2id.json"))
        var buffers: [UnsafeMutableBufferPointer<UInt8>] = []
        defer { for buffer in buffers { buffer.deallocate() } }
        func lend(_ bytes: [UInt8]) -> (UnsafeMutablePointer<UInt8>?, UInt32) {
            let buffer = UnsafeMutableBufferPointer<UInt8>.allocate(capacity: bytes.count)
            _ = buffer.initialize(from: bytes)
            buffers.append(buffer)
            return (buffer.baseAddress, UInt32(bytes.count))
        }
        var context = argon2_context()
        (context.out, context.outlen) = lend(Array(repeating: 0, count: 32))
        (context.pwd, context.pwdlen) = try lend(rfc.bytes("password"))
        (context.salt, context.saltlen) = try lend(rfc.bytes("salt"))
        (context.secret, context.secretlen) = try lend(rfc.bytes("secret"))
        (context.ad, context.adlen) = try lend(rfc.bytes("associated_data"))
        (context.t_cost, context.m_cost) = try (rfc.number("iterations"), rfc.number("memory_kib"))
        (context.lanes, context.threads, context.version) = try (rfc.number("lanes"), 1, rfc.number("version"))
        #expect(argon2id_ctx(&context) == ARGON2_OK.rawValue)
        #expect(try Array(buffers[0]) == rfc.bytes("tag"))
    }
}
